#include "gateway/mcp/tools/tool.h"

#include <absl/strings/str_cat.h>

#include "gateway/overload/admission.h"
#include "gateway/overload/reply_memory.h"
#include "gateway/request/qualify.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "operations/models/models.h"

namespace tollbox::gateway::mcp {

std::string Listing::Price(const std::string& price_class) const {
  const auto price = prices.find(price_class);
  if (price == prices.end() || price->second == 0) return "free";
  return "$" + evm::FormatDollars(price->second);
}

Answer<json::Value> MendArguments(const json::Value& schema, const json::Value& sent,
                                  Ticket& ticket, std::vector<std::string>& warnings) {
  json::Value mended = operations::ReadLeniently(schema, sent, warnings);
  if (mended == sent) return sent;
  const size_t before = ParsedSize(json::Write(sent)), after = ParsedSize(json::Write(mended));
  if (Answer<> room = after > before ? ticket.Receive(after - before) : Answer<>(); !room) {
    return std::unexpected(room.error());
  }
  return mended;
}

Request RequestFor(ToolCall call, const operations::Operation& operation,
                   const operations::Ceilings& ceilings) {
  call.warnings.append_range(IgnoredArguments(operation, call.arguments));
  return {.origin = std::move(call.origin),
          .caller = std::move(call.caller),
          .operation = &operation,
          .call = {.arguments = call.arguments, .ceilings = ceilings},
          .sent = std::move(call.sent),
          .redacted = operation.Redact(call.arguments),
          .idempotency_key = std::move(call.idempotency_key),
          .on_held = std::move(call.on_held),
          .warnings = std::move(call.warnings)};
}

std::string Describe(std::string_view purpose, std::string_view price, std::string_view limits,
                     const json::Value& example) {
  return absl::StrCat(purpose, "\nPrice: ", price, ".\nLimits: ", limits,
                      ".\nExample: ", json::Write(example));
}

json::Value WithProperty(json::Value schema, std::string_view name, json::Value property) {
  json::Value properties = schema["properties"];
  properties.Set(name, std::move(property));
  schema.Set("properties", std::move(properties));
  return schema;
}

}  // namespace tollbox::gateway::mcp
