#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "gateway/discovery/catalog.h"
#include "gateway/embedded.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"

namespace tollbox::gateway::discovery {
namespace {

std::string Access(const Catalog& catalog) {
  if (!catalog.Sells()) {
    return "This server takes no payments. Every call needs a key from its operator, in the header "
           "`X-API-Key`.";
  }
  std::string text =
      "A request with no credential gets a 402 with offers. Pay one, and send the same request "
      "again; a stock client does both. A key goes in the header `X-API-Key`.\n";
  for (const v1::WayToPay& way : catalog.tariff.ways()) {
    absl::StrAppend(&text, "\n- ", way.title(), ": ", way.description());
  }
  return text;
}

std::string PriceLine(const std::vector<Catalog::Price>& prices) {
  if (prices.empty()) return "";
  if (prices[0].varies) {
    return absl::StrCat(" The price depends on the request. An empty one is quoted $",
                        evm::FormatDollars(prices[0].amount), ".");
  }
  const auto append = [&](std::string* text, const Catalog::Price& price) {
    absl::StrAppend(text, "$", evm::FormatDollars(price.amount));
    if (prices.size() > 1) absl::StrAppend(text, " (", price.price_class, ")");
  };
  return absl::StrCat(" Price: ", absl::StrJoin(prices, " or ", append), ".");
}

// Such as "- `cwd` (string): Where it starts."
std::string Arguments(const json::Value& schema) {
  std::string text;
  const json::Array* required = schema["required"].AsArray();
  for (const auto& [name, member] : *schema["properties"].AsObject()) {
    const json::Value& kind = member[member["enum"].IsNull() ? "type" : "enum"];
    const bool needed = required != nullptr && std::ranges::contains(*required, json::Value(name));
    const std::string type = absl::StrReplaceAll(kind.IsNull() ? "any" : json::Write(kind),
                                                 {{"\"", ""}, {"[", ""}, {"]", ""}, {",", " | "}});
    absl::StrAppend(&text, "- `", name, "` (", type, needed ? ", required)" : ")",
                    member["description"].IsNull() ? "" : ": ", member["description"].Text(), "\n");
  }
  return text;
}

std::string Operations(const Catalog& catalog) {
  const auto append = [&](std::string* text, const operations::Usage& usage) {
    const operations::Operation& operation = *usage.operation;
    absl::StrAppend(text, "### ", operation.name, "\n\n", operation.description,
                    PriceLine(catalog.PricesOf(usage)), "\n\n", Arguments(operation.schema),
                    "\n```\nPOST ", catalog.url, usage.route, "\n", json::Write(usage.example),
                    "\n```");
  };
  return absl::StrJoin(catalog.usages, "\n\n", append);
}

std::string Routes(const json::Value& openapi) {
  std::vector<std::string> lines;
  for (const auto& [path, methods] : *openapi["paths"].AsObject()) {
    for (const auto& [method, operation] : *methods.AsObject()) {
      lines.push_back(absl::StrCat("- `", absl::AsciiStrToUpper(method), " ", path,
                                   "`: ", operation["summary"].Text()));
    }
  }
  return absl::StrJoin(lines, "\n");
}

}  // namespace

std::string LlmsText(const Catalog& catalog) {
  return absl::StrReplaceAll(Embedded("discovery/llms.txt").value(),
                             {{"$URL", catalog.url},
                              {"$ACCESS", Access(catalog)},
                              {"$OPERATIONS", Operations(catalog)},
                              {"$ROUTES", Routes(OpenApi(catalog))}});
}

}  // namespace tollbox::gateway::discovery
