#include "payment-svc/protocols/x402_bazaar.h"

#include "operations/catalog/usage.h"

namespace tollbox::payment {
namespace {

using json::Array;
using json::Object;
using json::Value;

// The listing travels in a header, and proxies commonly allow 4 KiB for all of a reply's headers.
// So a body's schema keeps only its members' names and types. /openapi.json has the rest.
Value Outline(const Value& schema) {
  Object members;
  for (const auto& [name, member] : *schema["properties"].AsObject()) {
    members.emplace_back(name,
                         member["type"].IsNull() ? Object() : Object{{"type", member["type"]}});
  }
  Value outline = Object{{"properties", std::move(members)}};
  if (!schema["required"].IsNull()) outline.Set("required", schema["required"]);
  return outline;
}

Value Listing(const operations::Usage& usage) {
  const Object input = {
      {"type", "http"}, {"method", "POST"}, {"bodyType", "json"}, {"body", usage.example}};
  Value info = Object{{"input", input}};
  if (!usage.excerpt.IsNull()) {
    info.Set("output", Object{{"type", "json"}, {"example", usage.excerpt}});
  }
  const Object input_schema = {{"properties", Object{{"type", Object{{"const", "http"}}},
                                                     {"method", Object{{"enum", Array{"POST"}}}},
                                                     {"bodyType", Object{{"enum", Array{"json"}}}},
                                                     {"body", Outline(usage.schema)}}},
                               {"required", Array{"type", "method", "bodyType", "body"}}};
  return Object{{"info", std::move(info)},
                {"schema", Object{{"$schema", "https://json-schema.org/draft/2020-12/schema"},
                                  {"type", "object"},
                                  {"properties", Object{{"input", input_schema}}},
                                  {"required", Array{"input"}}}}};
}

}  // namespace

Value BazaarListing(const v1::Purchase& purchase) {
  for (const operations::Usage& usage : operations::Usages()) {
    if (usage.operation->name != purchase.operation()) continue;
    if (purchase.resource_url().ends_with(usage.route)) return Listing(usage);
  }
  return nullptr;
}

}  // namespace tollbox::payment
