#include "payment-svc/holds/reasons.h"

#include <absl/strings/str_cat.h>

namespace tollbox::payment {
namespace {

std::string_view UsualDetail(std::string_view cause) {
  if (cause == reason::kFunds) {
    return "The wallet holds too little, counting its payments that are under way. Add to it and "
           "send the request again.";
  }
  if (cause == reason::kExpired) return "The payment has expired. Sign a new one.";
  if (cause == reason::kSpent)
    return "The payment was cancelled or spent elsewhere. Sign a new one.";
  if (cause == reason::kCard) {
    return "Stripe would not charge this token. Check the card and the token's limits, and make a "
           "new one.";
  }
  return "The transfer was refused. Check that the wallet may send USDC, and sign a new payment.";
}

}  // namespace

Problem Decline(std::string_view reason, std::string_view detail) {
  return MakeProblem(402, reason, detail.empty() ? UsualDetail(reason) : detail);
}

Problem CannotSettle(std::string_view cause) {
  return MakeProblem(503, "settlement_unavailable",
                     absl::StrCat("We cannot take payments just now: ", cause,
                                  ". Nothing ran and nothing was charged. Try again later."),
                     absl::Seconds(5));
}

}  // namespace tollbox::payment
