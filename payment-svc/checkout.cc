#include "payment-svc/checkout.h"

#include "common/rpc/time.h"
#include "common/telemetry/log.h"
#include "libs/crypto/crypto.h"
#include "operations/accounts/credits.h"
#include "payment-svc/protocols/x402.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

// Another replica's settler may decide a payment, and it cannot wake us.
constexpr absl::Duration kFatePollInterval = absl::Milliseconds(500);
constexpr absl::Duration kUsualValidity = absl::Minutes(5);

Problem Unpaid() {
  return MakeProblem(ProblemKind::kUnpaid, "",
                     "Pay with one of the offers in this reply, or send an API key.");
}

Claim FreeClaim(const job::v1::Caller& caller) {
  Claim claim{
      .payer = caller.key_id().empty() ? "client:" + caller.address() : "key:" + caller.key_id(),
      .method = std::string(kFreeMethod)};
  claim.terms.set_protocol(caller.billing() == job::v1::BILLING_INTERNAL ? "internal" : "none");
  if (caller.billing() == job::v1::BILLING_EXTERNAL) {
    claim.terms.set_protocol(caller.external_protocol());
  }
  return claim;
}

bool BuysCredit(const v1::Purchase& purchase) {
  return operations::CreditIn(purchase.price_class()).has_value();
}

// Unless it brings a payment of its own.
bool DrawsOnAccount(const v1::Purchase& purchase) {
  return !purchase.caller().account_id().empty() && !BuysCredit(purchase);
}

// Credit is never given away, and tops up only a key that has an account.
std::optional<Problem> ObstacleToCredit(const v1::Purchase& purchase, bool selling) {
  if (!BuysCredit(purchase)) return std::nullopt;
  if (!selling)
    return MakeProblem(ProblemKind::kNotFound, "not_found", "This server takes no payments.");
  const job::v1::Caller& caller = purchase.caller();
  if (caller.key_id().empty() || !caller.account_id().empty()) return std::nullopt;
  return MakeProblem(
      ProblemKind::kInvalid, "invalid_request",
      "This key has no credit to top up. To buy credit and a key for it, send no key.");
}

Order OrderOf(const v1::HoldRequest& request, absl::Time now) {
  const v1::Purchase& purchase = request.purchase();
  Order order{.claim = FreeClaim(purchase.caller()),
              .operation = purchase.operation(),
              .request_digest = request.request_digest(),
              .idempotency_key = request.idempotency_key(),
              .arrived = now - rpc::FromProto(request.waited()),
              .is_private = request.private_reply()};
  if (!BuysCredit(purchase)) return order;
  // A top-up is another request for each account, and so only that account's key can repeat it.
  order.credit_for = purchase.caller().account_id();
  order.request_digest = crypto::Sha256({order.request_digest, *order.credit_for});
  if (!order.credit_for->empty()) order.is_private = false;
  return order;
}

// Notes what a repeat of the order's payment must bring.
void IdentifySender(const Presented& presented, const job::v1::Caller& caller, Order& order) {
  if (order.idempotency_key.empty()) order.idempotency_key = presented.identifier;
  if (!presented.offer_secret.empty()) {
    order.key_is_from_offer = order.idempotency_key.ends_with(presented.offer_secret);
    order.sender_proof = crypto::Sha256({"offer ", presented.offer_secret});
  } else if (!caller.address().empty()) {
    order.sender_proof = crypto::Sha256({"address ", caller.address()});
  }
}

v1::Stage StageOf(const Granted& granted) {
  if (granted.delivered) return v1::STAGE_DELIVERED;
  if (granted.payment.state == State::kPaid) return v1::STAGE_PAID;
  return granted.payment.CaptureBegan() ? v1::STAGE_CAPTURING : v1::STAGE_HELD;
}

bool IsUnderWay(const Payment& payment) {
  return payment.state == State::kQueued || payment.state == State::kSent;
}

}  // namespace

Checkout::Checkout(const Settings& settings, Holds& holds, Settlements& settlements, Rails* rails,
                   telemetry::Registry& metrics, Clock clock)
    : settings_(settings),
      holds_(holds),
      settlements_(settlements),
      rails_(rails),
      clock_(std::move(clock)),
      holds_total_(metrics, "tollbox_payment_holds_total", "Requests to hold a job.", "result",
                   {"granted", "busy", "refused"}),
      turned_away_total_(metrics, "tollbox_payment_turned_away_total",
                         "Calls that were refused because we might lose money on them.", "cause",
                         {"gas", "debt"}) {}

absl::StatusOr<int64_t> Checkout::PriceOf(const v1::Purchase& purchase) const {
  if (rails_ == nullptr || purchase.caller().billing() == job::v1::BILLING_INTERNAL) return 0;
  if (purchase.caller().billing() == job::v1::BILLING_EXTERNAL) return 0;
  if (const std::optional<int64_t> price = settings_.prices.Find(purchase.price_class()))
    return *price;
  return absl::InvalidArgumentError("there is no price for " + purchase.price_class());
}

Task<absl::StatusOr<v1::GetQuoteResponse>> Checkout::GetQuote(v1::GetQuoteRequest request) {
  CO_ASSIGN_OR_RETURN(const int64_t price, PriceOf(request.purchase()));
  v1::GetQuoteResponse response;
  if (price > 0 && !DrawsOnAccount(request.purchase()) &&
      rails_->ProtocolIn(request.headers()) == nullptr) {
    *response.mutable_payment_required() =
        WithOffers(Unpaid(), request.purchase(), request.headers(), {.amount = price});
  }
  co_return response;
}

Task<absl::StatusOr<v1::HoldResponse>> Checkout::Hold(v1::HoldRequest request) {
  Bill bill{.run_time = rpc::FromProto(request.run_time())};
  CO_ASSIGN_OR_RETURN(bill.amount, PriceOf(request.purchase()));
  CO_ASSIGN_OR_RETURN(const Verdict verdict, co_await Decide(request, bill));

  v1::HoldResponse response;
  if (const auto* granted = std::get_if<Granted>(&verdict)) {
    holds_total_[HoldResult::kGranted].Increment();
    log::Info("held", {{"job_id", granted->attempt.job_id()},
                       {"attempt", granted->attempt.number()},
                       {"state", NameOf(granted->payment.state)}});
    *response.mutable_held() = Describe(*granted, request);
  } else if (const auto* busy = std::get_if<Busy>(&verdict)) {
    holds_total_[HoldResult::kBusy].Increment();
    response.mutable_busy()->set_job_id(busy->job_id);
  } else {
    holds_total_[HoldResult::kRefused].Increment();
    const std::string& code = std::get<Problem>(verdict).code();
    if (code == reason::kGas) turned_away_total_[Risk::kGas].Increment();
    if (code == reason::kUnsecured) turned_away_total_[Risk::kDebt].Increment();
    *response.mutable_refusal() =
        WithOffers(std::get<Problem>(verdict), request.purchase(), request.headers(), bill);
  }
  co_return response;
}

Task<absl::StatusOr<Verdict>> Checkout::Decide(const v1::HoldRequest& request, const Bill& bill) {
  const v1::Purchase& purchase = request.purchase();
  if (const auto obstacle = ObstacleToCredit(purchase, rails_ != nullptr)) co_return *obstacle;
  Order order = OrderOf(request, clock_());
  if (bill.amount > 0) {
    if (!DrawsOnAccount(purchase) || rails_->ProtocolIn(request.headers()) != nullptr) {
      co_return co_await HoldPaid(request, bill, std::move(order));
    }
    order.claim.account_id = purchase.caller().account_id();
    order.claim.terms.set_amount(bill.amount);
  }
  co_return co_await Place(order, std::nullopt);
}

Task<absl::StatusOr<Verdict>> Checkout::HoldPaid(const v1::HoldRequest& request, const Bill& bill,
                                                 Order order) {
  const Protocol* protocol = rails_->ProtocolIn(request.headers());
  if (protocol == nullptr) {
    if (!request.key_suffices()) co_return Unpaid();
    CO_ASSIGN_OR_RETURN(const std::optional<Verdict> resumed,
                        co_await store_.Run([&] { return holds_.ResumeByKey(order); }));
    co_return resumed.value_or(Unpaid());
  }
  const Answer<Presented> presented = protocol->Read(request.headers());
  if (!presented) co_return presented.error();
  const Answer<> entitled = presented->CheckCaller(request.purchase().caller());
  if (!entitled) co_return entitled.error();
  DirectRail& rail = *rails_->ForMethod(presented->method);
  Answer<Claim> claim = co_await rail.Verify(presented->credential);
  if (!claim) co_return claim.error();
  order.claim = *std::move(claim);
  order.claim.terms.set_protocol(protocol->name());
  // Each delegate's request is its own, so one that may spend nothing collects no other's reply.
  if (!order.claim.delegate.empty()) {
    order.request_digest = crypto::Sha256({order.request_digest, order.claim.delegate});
  }
  IdentifySender(*presented, request.purchase().caller(), order);
  rail.Attribute(order.claim, order.idempotency_key);
  if (rail.traits().lists_purchases) order.claim.listing = DirectoryListing(request.purchase());

  // The rail is asked outside the transaction, and only about a claim that is not live already.
  absl::StatusOr<Verdict> verdict = co_await Place(order, std::nullopt);
  if (!verdict.ok() || !std::holds_alternative<NeedsFunds>(*verdict)) co_return verdict;
  const Answer<> on_offer = presented->CheckOffer(request.purchase(), clock_());
  const Funds funds =
      on_offer ? co_await rail.Inspect(order.claim, bill) : Funds{.unusable = on_offer.error()};
  if (funds.unusable || funds.unpayable) co_return co_await Place(order, funds);
  co_return co_await PlaceSound(order, funds);
}

Task<absl::StatusOr<Verdict>> Checkout::PlaceSound(const Order& order, Funds funds) {
  const Breakers::Ruling ruling = rails_->breakers().Admit(order.claim.method);
  if (ruling == Breakers::Ruling::kRefuse) {
    funds.unpayable = CannotSettle("the service that settles them for us is refusing to");
  }
  CO_ASSIGN_OR_RETURN(Verdict verdict, co_await Place(order, std::move(funds)));
  if (auto* granted = std::get_if<Granted>(&verdict)) {
    granted->capture_first |= ruling == Breakers::Ruling::kTrial;
  }
  co_return verdict;
}

Task<absl::StatusOr<Verdict>> Checkout::Place(const Order& order, std::optional<Funds> funds) {
  CO_ASSIGN_OR_RETURN(std::optional<Verdict> verdict, co_await new_holds_.Submit({order, funds}));
  if (verdict) co_return *std::move(verdict);
  co_return co_await store_.Run([&] { return holds_.Hold(order, funds); });
}

v1::Held Checkout::Describe(const Granted& granted, const v1::HoldRequest& request) const {
  const Claim& claim = granted.payment.claim;
  v1::Held held;
  *held.mutable_attempt() = granted.attempt;
  held.set_stage(StageOf(granted));
  held.set_started(granted.started);
  if (!granted.delivered) *held.mutable_lease() = rpc::ToProto(settings_.lease);
  // An account's owner is its payer, or credit would be a way round a wallet's limits and blocks.
  if (claim.method != kFreeMethod) {
    held.set_payer(claim.account_id.empty() ? claim.payer : granted.account_owner);
  }
  *held.mutable_payment() = claim.terms;
  const DirectRail* rail = rails_ == nullptr ? nullptr : rails_->ForMethod(claim.method);
  const bool captures_first = rail != nullptr && rail->traits().captures_first;
  held.set_capture_first(granted.capture_first || captures_first);
  if (claim.expires != absl::InfiniteFuture()) {
    absl::Duration spare = claim.expires - clock_() - kSettlingMargin;
    if (!captures_first) spare -= rpc::FromProto(request.run_time());
    *held.mutable_start_within() = rpc::ToProto(std::max(spare, absl::ZeroDuration()));
  }
  *held.mutable_decision() = granted.decision;
  if (granted.payment.state == State::kPaid) {
    *held.mutable_reply_headers() = Acknowledge(granted.payment, request.headers());
    held.set_reference(granted.payment.reference);
  }
  return held;
}

Task<absl::StatusOr<v1::RenewLeaseResponse>> Checkout::RenewLease(v1::RenewLeaseRequest request) {
  CO_RETURN_IF_ERROR(
      co_await store_.Run([&] { return holds_.Renew(request.attempt(), request.caller_gone()); }));
  co_return v1::RenewLeaseResponse();
}

Task<absl::StatusOr<v1::CaptureResponse>> Checkout::Capture(v1::CaptureRequest request) {
  CO_ASSIGN_OR_RETURN(std::optional<Payment> payment, co_await captures_.Submit(&request));
  if (payment && IsUnderWay(*payment)) {
    CO_ASSIGN_OR_RETURN(payment, co_await AwaitFate(*payment));
    // Whichever replica settled it.
    if (payment->state == State::kPaid && rails_ != nullptr) {
      rails_->breakers().Reset(payment->claim.method);
    }
  }

  v1::CaptureResponse response;
  if (!payment) {
    *response.mutable_refusal() = AttemptEnded();
  } else if (payment->state == State::kPaid) {
    *response.mutable_paid()->mutable_reply_headers() = Acknowledge(*payment, request.headers());
    response.mutable_paid()->set_reference(payment->reference);
  } else if (IsUnderWay(*payment)) {
    // Never a 402, which would tell the client to pay again.
    *response.mutable_refusal() =
        MakeProblem(ProblemKind::kUnavailable, "settlement_unknown",
                    "The payment is on its way. Send the same request again.");
  } else {
    *response.mutable_refusal() =
        WithOffers(Decline(payment->reason), request.purchase(), request.headers(),
                   {.amount = payment->claim.terms.amount()});
  }
  co_return response;
}

Task<absl::StatusOr<Payment>> Checkout::AwaitFate(Payment payment) {
  const std::string id = payment.claim.id;
  const absl::Time deadline = clock_() + settings_.settle_timeout;
  absl::StatusOr<Payment> seen = std::move(payment);
  Latch changed = settlements_.Watch(id);
  if (DirectRail* rail = rails_ == nullptr ? nullptr : rails_->ForMethod(seen->claim.method))
    rail->Wake();
  while (seen.ok() && IsUnderWay(*seen) && clock_() < deadline) {
    if (co_await changed.WaitFor(std::min(kFatePollInterval, deadline - clock_())))
      changed = Latch();
    if (std::optional<Payment> paid = settlements_.JustPaid(*seen)) co_return *std::move(paid);
    seen = co_await store_.Run([&] { return settlements_.Get(id); });
  }
  settlements_.Forget(id);
  co_return seen;
}

Task<absl::StatusOr<v1::MarkStartedResponse>> Checkout::MarkStarted(
    v1::MarkStartedRequest request) {
  co_return co_await starts_.Submit(&request);
}

Task<absl::StatusOr<v1::ReleaseResponse>> Checkout::Release(v1::ReleaseRequest request) {
  co_return co_await releases_.Submit(&request);
}

Task<absl::StatusOr<v1::ListPricesResponse>> Checkout::ListPrices(v1::ListPricesRequest request) {
  v1::Purchase purchase;
  *purchase.mutable_caller() = request.caller();
  v1::ListPricesResponse response;
  for (const auto& [price_class, usual] : settings_.prices.all()) {
    purchase.set_price_class(price_class);
    CO_ASSIGN_OR_RETURN((*response.mutable_prices())[price_class], PriceOf(purchase));
  }
  co_return response;
}

Headers Checkout::Acknowledge(const Payment& paid, const Headers& request_headers) const {
  if (rails_ == nullptr || paid.claim.method == kFreeMethod) return {};
  return rails_->Acknowledge(paid, request_headers);
}

Problem Checkout::WithOffers(Problem problem, const v1::Purchase& purchase,
                             const Headers& request_headers, const Bill& bill) const {
  if (KindOf(problem) != ProblemKind::kUnpaid || rails_ == nullptr) return problem;
  return rails_->Offer({.purchase = purchase,
                        .amount = bill.amount,
                        .validity = std::max(kUsualValidity, 2 * bill.run_time),
                        .reason = problem.code(),
                        .by_mcp = !McpMeta(request_headers).IsNull()},
                       problem.detail());
}

}  // namespace tollbox::payment
