#include "operations/accounts/credits.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "libs/evm/dollars.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

// Credit costs what it is worth, so each amount is a price class of its own.
constexpr std::string_view kClassPrefix = "credit:";
constexpr int64_t kDollar = 1'000'000;

std::string PriceClassOf(int64_t amount) {
  return absl::StrCat(kClassPrefix, evm::FormatDollars(amount));
}

absl::StatusOr<job::v1::Job> Plan(const Call& call) {
  const json::Value& given = call.arguments["amount"];
  const int64_t amount =
      evm::ParseDollars(given.AsNumber() ? given.AsNumber()->literal : given.Text()).value_or(0);
  if (amount < kLeastCredit || amount > kMostCredit) {
    return absl::InvalidArgumentError(
        "amount must be dollars from 0.01 to 10000, with up to six decimals, such as \"5.00\".");
  }
  job::v1::Job job;
  job.set_price_class(PriceClassOf(amount));
  return job;
}

json::Value Render(const Call&, const job::v1::Job& job, const job::v1::Outcome&) {
  return json::Object{{"credited", absl::StripPrefix(job.price_class(), kClassPrefix)}};
}

Operation Describe() {
  Operation credits{
      .name = "credits",
      .description = "Buys credit, and an API key that draws on it.",
      .route = "/credits",
      .schema = Literal(R"({
        "type": "object",
        "required": ["amount"],
        "properties": {
          "amount": {"type": ["string", "number"], "description": "Dollars, from 0.01 to 10000."}
        }
      })"),
      // The most that x402's official client pays, unless it is told otherwise.
      .example = Literal(R"({"amount": "1.00"})"),
      .price_classes = {PriceClassOf(kDollar)},
      .plan = Plan,
      .render = Render,
  };
  credits.extra_envelope_fields = {"apiKey", "balance"};
  credits.is_private = true;
  credits.runs_nothing = true;
  return credits;
}

}  // namespace

const Operation& Credits() {
  static const Operation& credits = *new Operation(Describe());
  return credits;
}

std::optional<int64_t> CreditIn(std::string_view price_class) {
  if (!absl::ConsumePrefix(&price_class, kClassPrefix)) return std::nullopt;
  return evm::ParseDollars(price_class);
}

}  // namespace tollbox::operations
