#include "cli/bridge/purse.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "cli/client/x402.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"

namespace tollbox::cli {

absl::StatusOr<json::Value> Purse::Pay(const json::Value& offer, absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(const Payment payment, SignPayment(absl::Base64Escape(json::Write(offer)),
                                                           wallet_, caps_.each, now));
  const absl::MutexLock lock(mutex_);
  if (payment.amount > caps_.total - signed_for_) {
    return absl::FailedPreconditionError(
        absl::StrCat("the price is $", evm::FormatDollars(payment.amount), ", and $",
                     evm::FormatDollars(caps_.total - signed_for_), " is left of the budget of $",
                     evm::FormatDollars(caps_.total), ", so nothing was paid; --budget raises it"));
  }
  signed_for_ += payment.amount;
  std::string text;
  absl::Base64Unescape(payment.header, &text);
  return json::Parse(text);
}

}  // namespace tollbox::cli
