#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "gateway/discovery/catalog.h"
#include "gateway/embedded.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "operations/models/models.h"

namespace tollbox::gateway::discovery {
namespace {

std::string Access(const Catalog& catalog) {
  if (!catalog.Sells()) {
    return "This server takes no payments. Every call needs a key from its operator, in the header "
           "`X-API-Key`.";
  }
  std::string text =
      "A request with no credential gets a 402 with offers. Pay one, and send the same request "
      "again; a stock client does both. `@x402/fetch` pays up to $1 unless you raise its "
      "`spendControls`, and the older `x402-fetch` up to $0.10. A key goes in the header "
      "`X-API-Key`.\n";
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
    const std::string description = operations::DescribeWithLimits(member);
    absl::StrAppend(&text, "- `", name, "` (", type, needed ? ", required)" : ")",
                    description.empty() ? "" : ": ", description, "\n");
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
  // So that the examples work from top to bottom, a session is started before it is used.
  std::vector<operations::Usage> usages = catalog.usages;
  std::ranges::stable_partition(
      usages, [](const operations::Usage& usage) { return !usage.operation->in_session; });
  return absl::StrJoin(usages, "\n\n", append);
}

std::string SandboxLimits(const operations::Ceilings& most) {
  return absl::StrCat("- `timeout_ms` may be at most ", absl::ToInt64Milliseconds(most.wall_time),
                      ". A sandbox or a small session has ", most.memory_bytes >> 20,
                      " MiB of memory, ", most.disk_bytes >> 20, " MiB of files and ",
                      most.processes, " processes.\n- A reply keeps ", most.kept_output_bytes >> 20,
                      " MiB of each stream, and a command is stopped once it has written ",
                      most.output_bytes >> 20, " MiB. Send a long log to a file.");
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
                              {"$LIMITS", SandboxLimits(catalog.ceilings)},
                              {"$OPERATIONS", Operations(catalog)},
                              {"$ROUTES", Routes(OpenApi(catalog))}});
}

}  // namespace tollbox::gateway::discovery
