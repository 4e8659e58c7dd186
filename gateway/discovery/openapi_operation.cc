#include "gateway/discovery/openapi_operation.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <set>

#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "operations/accounts/credits.h"

namespace tollbox::gateway::discovery {
namespace {

using json::Array;
using json::Object;
using json::Value;
using operations::Usage;

constexpr int kJobErrors[] = {400, 403, 409, 410, 413};
constexpr int kSessionErrors[] = {400, 403, 404, 409, 410};

Array Items(const Value& list) { return list.AsArray() ? *list.AsArray() : Array(); }

Value With(Value object, std::string_view name, Value member) {
  object.Set(name, std::move(member));
  return object;
}

// The tools share a route, so their body is a choice among them.
Value BodySchema(const std::vector<Usage>& usages) {
  Value properties = usages[0].schema["properties"];
  if (usages[0].operation->is_tool) {
    Array tools;
    for (const Usage& usage : usages) {
      const Value tool = With(usage.schema["properties"]["tool"], "title", usage.operation->name);
      tools.push_back(With(tool, "description", usage.operation->description));
    }
    properties = Object{{"tool", Object{{"oneOf", std::move(tools)}}},
                        {"dryRun", Reference("schemas", "DryRun")}};
  }
  properties.Set("agentId", Reference("schemas", "AgentId"));
  return With(usages[0].schema, "properties", std::move(properties));
}

Object RequestBody(const std::vector<Usage>& usages) {
  Object examples;
  for (const Usage& usage : usages) {
    examples.emplace_back(usage.operation->name, Object{{"value", usage.example}});
  }
  const Object media = {{"schema", BodySchema(usages)}, {"examples", std::move(examples)}};
  return {{"required", true}, {"content", Object{{"application/json", media}}}};
}

// `offers` is the form in MPP's discovery draft, and `price` that which directories show.
Object PaymentInfo(const std::vector<Catalog::Price>& prices, const Catalog& catalog) {
  Array offers;
  for (const Catalog::Price& price : prices) {
    for (Value offer : Items(price.offers)) {
      if (price.varies) offer.Set("amount", nullptr);
      if (prices.size() > 1) offer.Set("description", price.price_class);
      offers.push_back(std::move(offer));
    }
  }
  const std::string least = evm::FormatDollars(prices.front().amount);
  const std::string most = evm::FormatDollars(prices.back().amount);
  Value price = Object{{"mode", "fixed"}, {"amount", least}};
  if (least != most) price = Object{{"mode", "dynamic"}, {"min", least}, {"max", most}};
  if (prices.front().varies) price = Object{{"mode", "dynamic"}};
  if (operations::CreditIn(prices.front().price_class)) {
    price.Set("min", evm::FormatDollars(operations::kLeastCredit));
    price.Set("max", evm::FormatDollars(operations::kMostCredit));
  }
  return {{"offers", std::move(offers)},
          {"price", With(price, "currency", "USD")},
          {"protocols", json::Parse(catalog.tariff.protocols_json()).value_or(nullptr)}};
}

// The parts of an operation that are gathered from several sources.
struct Draft {
  void AddJob(const std::vector<Usage>& usages) {
    if (operation["description"].IsNull()) {
      operation.Set("description", usages[0].operation->description);
    }
    operation.Set("requestBody", RequestBody(usages));
    parameters.push_back(Reference("parameters", "IdempotencyKey"));
    reply_headers.Set("Idempotency-Replayed", Reference("headers", "Replayed"));
    errors.insert_range(kJobErrors);
  }

  void AddSession(std::string_view path) {
    if (path.contains("{id}")) parameters.push_back(Reference("parameters", "Id"));
    parameters.push_back(Reference("parameters", "SessionToken"));
    errors.insert_range(kSessionErrors);
  }

  void AddPayment(const Usage& usage, const Catalog& catalog) {
    operation.Set("x-payment-info", PaymentInfo(catalog.PricesOf(usage), catalog));
    errors.insert(402);
    for (const v1::WayToPay& way : catalog.tariff.ways()) {
      for (const std::string& name : way.payment_headers()) {
        const Value header = TextHeader(absl::StrCat("A payment by ", way.title(), "."));
        parameters.push_back(With(With(header, "name", name), "in", "header"));
      }
      for (const std::string& name : way.receipt_headers()) {
        reply_headers.Set(name, TextHeader(absl::StrCat("The receipt of ", way.title(), ".")));
      }
    }
  }

  Object Responses(const Value& reply) const {
    Value content = reply["content"];
    if (const std::string* schema = reply["schema"].AsString()) {
      content.Set("application/json", Object{{"schema", Reference("schemas", *schema)}});
    }
    Object headers = *reply_headers.AsObject();
    if (const Object* more = reply["headers"].AsObject()) headers.append_range(*more);
    Object responses = {{"200", Object{{"description", reply["description"]},
                                       {"headers", std::move(headers)},
                                       {"content", std::move(content)}}}};
    if (const Object* others = operation["responses"].AsObject()) responses.append_range(*others);
    for (const int64_t status : errors) {
      responses.emplace_back(absl::StrCat(status),
                             Reference("responses", absl::StrCat("Error", status)));
    }
    responses.emplace_back("default", Reference("responses", "ErrorOther"));
    return responses;
  }

  Value operation;
  Array parameters = Items(operation["parameters"]);
  Value reply_headers = Object{{"X-Request-Id", Reference("headers", "RequestId")}};
  std::set<int64_t> errors = {429, 503};
};

Array Security(std::string_view key, const Catalog& catalog) {
  if (key == "never") return {};
  Array choices = {Object{{"ApiKey", Array()}}, Object{{"Bearer", Array()}}};
  if (key != "always" && catalog.Sells()) choices.emplace_back(Object());
  return choices;
}

}  // namespace

Value CompleteOperation(std::string_view path, Value entry, const Catalog& catalog) {
  const Value hints = entry["complete"];
  entry.Erase("complete");
  if (hints["selling"] == true && !catalog.Sells()) return nullptr;

  Draft draft{.operation = std::move(entry)};
  if (hints["session"] == true) {
    const auto in_session = [](const Usage& usage) { return usage.route.starts_with("/sessions"); };
    if (std::ranges::none_of(catalog.usages, in_session)) return nullptr;
    draft.AddSession(path);
  }
  if (const std::string* job = hints["job"].AsString()) {
    std::vector<Usage> usages = catalog.usages;
    std::erase_if(usages, [&](const Usage& usage) { return usage.route != *job; });
    if (usages.empty()) return nullptr;
    draft.AddJob(usages);
    if (*job == path && catalog.CostsMoney(usages[0])) draft.AddPayment(usages[0], catalog);
  }
  if (hints["key"].Text() != "never") draft.errors.insert(401);
  for (const Value& status : Items(hints["errors"])) draft.errors.insert(*status.AsInteger());

  if (!draft.parameters.empty()) draft.operation.Set("parameters", draft.parameters);
  draft.operation.Set("security", Security(hints["key"].Text(), catalog));
  draft.operation.Set("responses", draft.Responses(hints["reply"]));
  return draft.operation;
}

Value Reference(std::string_view kind, std::string_view name) {
  return Object{{"$ref", absl::StrCat("#/components/", kind, "/", name)}};
}

Value TextHeader(std::string_view description) {
  return Object{{"description", description}, {"schema", Object{{"type", "string"}}}};
}

}  // namespace tollbox::gateway::discovery
