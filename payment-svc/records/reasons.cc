#include "payment-svc/records/reasons.h"

#include <absl/strings/str_cat.h>

#include "libs/json/json.h"

namespace tollbox::payment {
namespace {

std::string_view UsualDetail(std::string_view cause) {
  if (cause == reason::kFunds) {
    return "The wallet holds too little, counting its payments that are under way. Add to it and "
           "send the request again.";
  }
  if (cause == reason::kExpired) return "The payment has expired. Sign a new one.";
  if (cause == reason::kTooEarly) {
    return "The chain's clock has not passed the payment's validAfter. Sign a new one with a "
           "validAfter of 0, or a minute ago.";
  }
  if (cause == reason::kSignature) {
    return "The paying address has code, and that code does not take the signature as its own. "
           "Sign as its smart account does.";
  }
  if (cause == reason::kBlocked) {
    return "The token's issuer or our facilitator has blocked the paying wallet. Pay from another.";
  }
  if (cause == reason::kGas) {
    return "A transfer from this wallet takes too much gas. Pay from another.";
  }
  if (cause == reason::kSpent)
    return "The payment was cancelled or spent elsewhere. Sign a new one.";
  if (cause == reason::kCard) return "The card was declined. Pay with another.";
  if (cause == reason::kCardAction) {
    return "The card needs its holder to act, as with 3-D Secure, so the payment was cancelled and "
           "nothing is charged. Pay with another.";
  }
  if (cause == reason::kCardToken) {
    return "The token is unknown, spent, expired or for too little. Make a new one, for the "
           "challenge's amount, currency and networkId.";
  }
  if (cause == reason::kCharge) {
    return "Our payment provider refused the charge, and did not blame the card. Nothing is "
           "charged. Make a new token, or pay another way.";
  }
  if (cause == reason::kAccessKey) {
    return "The transfer was refused. Check the access key's spending limit and its scope, and "
           "sign a new payment.";
  }
  return "The transfer was refused. Check that the wallet may send USDC, and sign a new payment.";
}

}  // namespace

Problem Decline(std::string_view reason, std::string_view detail) {
  if (reason == reason::kUnavailable) return CannotSettle("our payment provider refuses us");
  return MakeProblem(ProblemKind::kUnpaid, reason, detail.empty() ? UsualDetail(reason) : detail);
}

Problem CannotSettle(std::string_view cause) {
  return MakeProblem(ProblemKind::kUnavailable, reason::kUnavailable,
                     absl::StrCat("We cannot take payments just now: ", cause,
                                  ". Nothing ran and nothing was charged. Try again later."),
                     absl::Seconds(5));
}

Problem AttemptEnded() {
  return MakeProblem(ProblemKind::kUnavailable, "unavailable",
                     "This attempt took too long. Send the same request again.");
}

Problem Refunded(const std::string& job_id, bool result_lost) {
  Problem problem =
      result_lost
          ? MakeProblem(ProblemKind::kGone, "result_lost",
                        "This job may have run, but its result is lost. It will not run again, and "
                        "whatever it cost is refunded. Check what it did before you send it anew, "
                        "with a new payment and a new Idempotency-Key.")
          : MakeProblem(ProblemKind::kGone, "refunded",
                        "This job was refunded. To run it, send a new payment and a new "
                        "Idempotency-Key.");
  problem.set_fields_json(json::Write(json::Object{{"jobId", job_id}}));
  return problem;
}

}  // namespace tollbox::payment
