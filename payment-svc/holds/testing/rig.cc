#include "payment-svc/holds/testing/rig.h"

namespace tollbox::payment {

using test::Must;

Order HoldsRig::Paying(std::string id, std::string request, std::string key) const {
  Order order{
      .claim = {.id = std::move(id), .payer = "wallet", .method = "test", .rail = "chain/1"},
      .operation = "exec",
      .request_digest = std::move(request),
      .idempotency_key = std::move(key),
      .sender_proof = "the sender's",
      .arrived = now};
  order.claim.terms.set_amount(kCent);
  return order;
}

Order HoldsRig::Free(std::string key) const {
  Order order = Paying("", "request", std::move(key));
  order.claim.payer = "key";
  order.claim.method = kFreeMethod;
  order.claim.terms.set_amount(0);
  return order;
}

Verdict HoldsRig::Hold(const Order& order, const Funds& funds) {
  const auto place = [&](const std::optional<Funds>& known) {
    const std::optional<Verdict> verdict =
        Must(holds.HoldNew(std::array{OrderAndFunds{order, known}}))[0];
    return verdict ? *verdict : Must(holds.Hold(order, known));
  };
  const Verdict verdict = place(std::nullopt);
  return std::holds_alternative<NeedsFunds>(verdict) ? place(funds) : verdict;
}

std::optional<Payment> HoldsRig::Capture(const v1::Attempt& attempt) {
  v1::CaptureRequest request;
  *request.mutable_attempt() = attempt;
  request.mutable_decision()->set_rule("default");
  return Must(holds.Capture(std::array{&std::as_const(request)}))[0];
}

bool HoldsRig::MarkStarted(const v1::Attempt& attempt) {
  v1::MarkStartedRequest request;
  *request.mutable_attempt() = attempt;
  return Must(holds.MarkStarted(std::array{&std::as_const(request)}))[0].marked();
}

void HoldsRig::Release(const v1::Attempt& attempt, bool delivered, bool never_started) {
  v1::ReleaseRequest request;
  *request.mutable_attempt() = attempt;
  request.set_delivered(delivered);
  request.set_never_started(never_started);
  ASSERT_OK(holds.Release(std::array{&std::as_const(request)}));
}

void HoldsRig::Decide(const std::string& payment_id, const Fate& fate) {
  ASSERT_OK(settlements.Record(Must(settlements.Get(payment_id)), fate));
}

Granted HoldsRig::Complete(const Order& order, bool delivered) {
  Granted granted = Grant(order);
  Decide(Capture(granted.attempt).value().claim.id, Arrived{"hash", 0});
  Release(granted.attempt, delivered);
  return granted;
}

void HoldsRig::Pass(absl::Duration time) {
  now += time;
  ASSERT_OK(holds.ReleaseExpired());
}

std::vector<postgres::Row> HoldsRig::Query(std::string_view sql) {
  return Must(database->Transact(
      [&](postgres::Transaction& transaction) { return transaction.Query(sql); }));
}

std::string Summary(const Verdict& verdict) {
  if (const auto* problem = std::get_if<Problem>(&verdict)) return problem->code();
  return std::holds_alternative<Granted>(verdict) ? "granted" : "busy";
}

}  // namespace tollbox::payment
