#include "gateway/pipeline/pipeline.h"

#include "common/rpc/time.h"
#include "common/telemetry/log.h"
#include "gateway/overload/admission.h"
#include "gateway/overload/reply_memory.h"
#include "gateway/pipeline/attempt.h"
#include "gateway/pipeline/one_shot.h"
#include "gateway/pipeline/refusals/strangers.h"
#include "gateway/request/credentials.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/tlog/digest.h"
#include "operations/catalog/catalog.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::gateway {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(5);
constexpr absl::Duration kLongestPause = absl::Milliseconds(250);
// Beyond its queueing and running, what a first request may need while its repeat waits.
constexpr absl::Duration kSettlingTime = absl::Seconds(45);
// A key this long can be too random to guess.
constexpr size_t kSecretKeyCharacters = 22;

// An internal call costs nothing, and with no key and no handle nothing can ask for it again. What
// runs nothing is payment-svc's to sell or to refuse.
bool NeedsClaim(const Request& request) {
  return request.caller.billing() != job::v1::BILLING_INTERNAL ||
         !request.idempotency_key.empty() || request.on_held || request.operation->runs_nothing;
}

std::string RepeatDigest(const Request& request) {
  const operations::Operation& operation = *request.operation;
  return crypto::Sha256(
      {operation.price_varies ? operation.price_classes[0] : request.job.price_class(), "\n",
       tlog::CanonicalRequest(operation.name, request.sent, request.session_id)});
}

Task<> FeedJob(Request request, Pipeline::Runner run) {
  Answer<Reply> reply = co_await run(request);
  // The door comes to it only after its client has read all the output, which may be never.
  const Answer<> kept =
      ReplyMemoryOf(request.origin).LeaveOverflow(reply ? reply->result.size() : 0);
  if (!kept) reply = std::unexpected(kept.error());
  request.feed->Push(std::move(reply));
}

}  // namespace

Pipeline::Pipeline(const Settings& settings, const Services& services, Scope& scope,
                   telemetry::Registry& metrics)
    : settings_(settings), services_(services), scope_(scope), metrics_(metrics) {}

Task<Answer<job::v1::Caller>> Pipeline::Identify(const Origin& origin) const {
  job::v1::Caller caller;
  if (const std::optional<std::string_view> key = FindApiKey(origin.headers)) {
    iam::v1::AuthenticateRequest request;
    request.set_api_key(*key);
    auto response = co_await services_.iam.Ask<iam::v1::AuthenticateResponse>(request);
    CO_RETURN_IF_REFUSED(response);
    if (origin.ticket) origin.ticket->NoteCaller(response->caller());
    if (!response->has_caller()) co_return std::unexpected(response->refusal());
    caller = response->caller();
  } else if (settings_.keys_required) {
    co_return Refuse(ProblemKind::kUnauthenticated, "api_key_required",
                     "Send an API key as X-API-Key, or as Authorization: Bearer.");
  }
  caller.set_address(origin.address);
  co_return caller;
}

Task<Answer<std::set<std::string>>> Pipeline::Hidden(const job::v1::Caller& caller) const {
  iam::v1::ListHiddenRequest request;
  *request.mutable_caller() = caller;
  auto hidden = co_await services_.iam.Ask<iam::v1::ListHiddenResponse>(request);
  CO_RETURN_IF_REFUSED(hidden);
  co_return std::set<std::string>(hidden->operations().begin(), hidden->operations().end());
}

Task<Problem> Pipeline::NoteIfBlocked(const Origin& origin, const job::v1::Caller& caller,
                                      std::string_view name, Problem problem) {
  if (KindOf(problem) != ProblemKind::kDenied ||
      !std::ranges::contains(operations::BlockedNames(), name)) {
    co_return problem;
  }
  job::v1::Decision grounds;
  grounds.set_rule("blocked");
  co_return co_await refusals_.Record({origin.request_id, caller, name, "", std::move(grounds)},
                                      std::move(problem));
}

Task<Answer<>> Pipeline::Permit(const Origin& origin, const job::v1::Caller& caller,
                                const operations::Operation& operation, json::Value arguments) {
  iam::v1::AuthorizeRequest request;
  request.set_job_id(crypto::RandomUuid());
  request.set_attempt(1);
  *request.mutable_caller() = caller;
  request.set_operation(operation.name);
  request.set_arguments_json(json::Write(arguments));
  auto response = co_await services_.iam.Ask<iam::v1::AuthorizeResponse>(request);
  if (response && response->has_allowed()) co_return {};
  co_return std::unexpected(
      co_await refusals_.Record({origin.request_id, caller, operation.name, "",
                                 response ? response->grounds() : job::v1::Decision()},
                                response ? response->refusal() : response.error()));
}

Task<Answer<>> Pipeline::Quote(const Origin& origin, const job::v1::Caller& caller,
                               const operations::Operation& operation) const {
  payment::v1::GetQuoteRequest request;
  *request.mutable_purchase() = PurchaseOf(origin, caller, operation, operation.price_classes[0]);
  *request.mutable_headers() = PaymentHeaders(origin.headers);
  auto quote = co_await services_.payment.Ask<payment::v1::GetQuoteResponse>(request);
  CO_RETURN_IF_REFUSED(quote);
  if (!quote->has_payment_required()) co_return {};
  if (auto paused = services_.enforcer->Paused(operation.name)) co_return std::unexpected(*paused);
  const job::v1::Job example =
      operation.Qualify({.arguments = operation.example}).value_or(job::v1::Job());
  const Outlook outlook = co_await sandboxes_.OutlookFor(caller, example);
  co_return std::unexpected(outlook.obstacle.value_or(quote->payment_required()));
}

Task<Answer<Reply>> Pipeline::Run(const Request& request) {
  Answer<Reply> reply = co_await Serve(request);
  if (reply) {
    reply->latency_ms = static_cast<int>(ToInt64Milliseconds(absl::Now() - request.origin.arrived));
  }
  metrics_.CountCall(request, reply);
  co_return reply;
}

std::shared_ptr<Feed> Pipeline::Stream(Request request, Runner run) {
  auto feed = request.feed = std::make_shared<Feed>();
  scope_.Spawn(FeedJob(std::move(request), std::move(run)));
  return feed;
}

Task<Answer<Reply>> Pipeline::Serve(const Request& request) {
  OneShot one_shot(services_.executor, sandboxes_);
  NoWork no_work;
  Work* work = request.work ? request.work.get() : &one_shot;
  if (request.operation->runs_nothing) work = &no_work;
  Outlook outlook = co_await work->Foresee(request);
  std::optional<Problem>& obstacle = outlook.obstacle;
  if (!obstacle)
    obstacle = co_await sandboxes_.CheckInImage(request.caller, request.job, work->session().image);
  if (!obstacle) obstacle = services_.enforcer->Paused(request.operation->name);
  // Past any other obstacle we still ask for a hold, which may find a result that is paid for.
  if (obstacle && KindOf(*obstacle) == ProblemKind::kInvalid) co_return std::unexpected(*obstacle);

  CO_RETURN_IF_REFUSED(strangers::MayHold(request));
  const payment::v1::Purchase purchase =
      PurchaseOf(request.origin, request.caller, *request.operation, request.job.price_class());
  Answer<payment::v1::Held> held;
  if (NeedsClaim(request)) {
    held = co_await metrics_.Time(Step::kHold, Hold(request, purchase));
  } else {
    held = UnclaimedHold(crypto::RandomUuid(), "internal");
  }
  if (!held) {
    strangers::NoteRefusedHold(request, held.error());
    // No offer is made for what cannot run.
    if (KindOf(held.error()) == ProblemKind::kUnpaid) {
      if (obstacle) co_return std::unexpected(*obstacle);
      CO_RETURN_IF_REFUSED(co_await work->CheckOffer());
    }
    co_return std::unexpected(held.error());
  }
  const payment::v1::Attempt id = held->attempt();
  if (request.on_held) request.on_held(id.job_id());
  if (held->stage() == payment::v1::STAGE_HELD && held->payment().amount() == 0) {
    if (Answer<> taken = strangers::TakeFreeJob(request); !taken) obstacle = taken.error();
  }

  Attempt attempt({settings_, services_, scope_, metrics_, refusals_}, request, *work, outlook,
                  purchase, *std::move(held));
  Answer<Reply> reply = co_await attempt.Finish();
  strangers::NoteAttempt(request, reply, obstacle && id.number() == 1);
  log::Info("attempt ended", {{"request_id", request.origin.request_id},
                              {"job_id", reply ? reply->job_id : id.job_id()},
                              {"attempt", id.number()},
                              {"operation", request.operation->name},
                              {"result", reply ? "ok" : reply.error().code()}});
  co_return reply;
}

Task<Answer<payment::v1::Held>> Pipeline::Hold(const Request& request,
                                               const payment::v1::Purchase& purchase) const {
  payment::v1::HoldRequest hold;
  *hold.mutable_purchase() = purchase;
  *hold.mutable_headers() = PaymentHeaders(request.origin.headers);
  hold.set_request_digest(RepeatDigest(request));
  hold.set_idempotency_key(request.idempotency_key);
  hold.set_key_suffices(request.operation->replays_by_key &&
                        request.idempotency_key.size() >= kSecretKeyCharacters);
  // A session's token is a secret of its own, so a payment that comes with one is not alone.
  hold.set_private_reply(request.operation->is_private && request.session_id.empty());
  *hold.mutable_run_time() = request.job.limits().wall_time();
  const absl::Duration patience =
      settings_.queue_timeout + rpc::FromProto(hold.run_time()) + kSettlingTime;

  for (absl::Duration pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    const absl::Duration waited = absl::Now() - request.origin.arrived;
    *hold.mutable_waited() = rpc::ToProto(waited);
    auto response =
        co_await services_.payment.Ask<payment::v1::HoldResponse>(hold, 3 * kCallTimeout);
    CO_RETURN_IF_REFUSED(response);
    if (response->has_held()) co_return response->held();
    if (response->has_refusal()) co_return std::unexpected(response->refusal());
    if (waited > patience || co_await request.origin.hung_up.WaitFor(pause)) {
      co_return Refuse(
          ProblemKind::kUnavailable, "in_progress",
          "An earlier request of yours is still at work. Send this one again shortly.");
    }
  }
}

payment::v1::Purchase Pipeline::PurchaseOf(const Origin& origin, const job::v1::Caller& caller,
                                           const operations::Operation& operation,
                                           std::string_view price_class) const {
  payment::v1::Purchase purchase;
  purchase.set_operation(operation.name);
  purchase.set_price_class(price_class);
  purchase.set_resource_url(settings_.public_url + origin.path);
  purchase.set_body_digest(origin.body_digest);
  purchase.set_description(operation.description);
  purchase.set_newest_offer_only(operation.newest_offer_only);
  *purchase.mutable_caller() = caller;
  return purchase;
}

Task<Answer<ledger::v1::GetProofResponse>> Pipeline::GetProof(std::string_view proof_hash) const {
  const std::optional<std::string> hash =
      crypto::FromHex(absl::StrCat("0x", absl::StripPrefix(proof_hash, "0x")));
  if (!hash || hash->size() != 32) {
    co_return Refuse(ProblemKind::kInvalid, "invalid_request",
                     "proofHash must be 0x and 64 hex digits.");
  }
  ledger::v1::GetProofRequest request;
  request.set_proof_hash(*hash);
  auto proof =
      co_await services_.ledger.client().Call<ledger::v1::GetProofResponse>(request, kCallTimeout);
  if (proof.ok()) co_return *std::move(proof);
  if (!absl::IsNotFound(proof.status())) {
    co_return std::unexpected(services_.ledger.Broken(request, proof.status()));
  }
  co_return Refuse(ProblemKind::kNotFound, "not_found",
                   "This log has no entry with that proofHash. Ask the server that issued it.");
}

Task<Answer<ledger::v1::GetCheckpointResponse>> Pipeline::GetCheckpoint() const {
  co_return co_await services_.ledger.Ask<ledger::v1::GetCheckpointResponse>(
      ledger::v1::GetCheckpointRequest());
}

}  // namespace tollbox::gateway
