#include <absl/log/absl_check.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "gateway/discovery/catalog.h"
#include "gateway/discovery/openapi_operation.h"
#include "gateway/embedded.h"
#include "libs/yaml/yaml.h"

namespace tollbox::gateway::discovery {
namespace {

using json::Array;
using json::Object;
using json::Value;

Value Read(std::string_view name) {
  const std::string path = absl::StrCat("discovery/openapi/", name, ".yaml");
  absl::StatusOr<yaml::Document> document = yaml::Parse(path, std::string(Embedded(path).value()));
  ABSL_CHECK_OK(document);
  return std::move(document->root);
}

Value WithEnvelopeInExamples(Value schema, const Value& envelope) {
  if (schema["allOf"].IsNull() || schema["examples"].IsNull()) return schema;
  Array examples = *schema["examples"].AsArray();
  for (Value& example : examples) {
    for (const auto& [name, value] : *envelope.AsObject()) example.Set(name, value);
  }
  schema.Set("examples", std::move(examples));
  return schema;
}

// The YAML files, joined.
struct Written {
  Written() {
    const Value envelope = schemas["Envelope"]["examples"].AsArray()->front();
    for (const Value& tag : *base["tags"].AsArray()) {
      const Value file = Read(absl::AsciiStrToLower(tag["name"].Text()));
      paths_by_tag.emplace_back(tag["name"].Text(), file["paths"]);
      for (const auto& [name, schema] : *file["schemas"].AsObject()) {
        schemas.Set(name, WithEnvelopeInExamples(schema, envelope));
      }
    }
  }

  Value base = Read("base");
  Value errors = Read("errors");
  Value schemas = base["components"]["schemas"];
  Object paths_by_tag;
};

Object Paths(const Object& paths_by_tag, const Catalog& catalog) {
  Object paths;
  for (const auto& [tag, written] : paths_by_tag) {
    for (const auto& [path, methods] : *written.AsObject()) {
      Value item;
      for (const auto& [method, entry] : *methods.AsObject()) {
        Value operation = CompleteOperation(path, entry, catalog);
        if (operation.IsNull()) continue;
        operation.Set("tags", Array{tag});
        item.Set(method, std::move(operation));
      }
      if (!item.IsNull()) paths.emplace_back(path, std::move(item));
    }
  }
  return paths;
}

Object ErrorResponses(const Value& written, const Catalog& catalog) {
  Object responses;
  for (const auto& [status, error] : *written.AsObject()) {
    Value headers = error["headers"];
    headers.Set("X-Request-Id", Reference("headers", "RequestId"));
    for (const v1::WayToPay& way : catalog.tariff.ways()) {
      if (status != "402") break;
      for (const std::string& name : way.offer_headers()) {
        headers.Set(name, TextHeader(absl::StrCat("The offer for ", way.title(), ".")));
      }
    }
    const Object media = {{"schema", Reference("schemas", error["schema"].Text())},
                          {"example", error["example"]}};
    responses.emplace_back("Error" + status,
                           Object{{"description", error["description"]},
                                  {"headers", std::move(headers)},
                                  {"content", Object{{"application/problem+json", media}}}});
  }
  return responses;
}

// Copies from `all` to `used` each component that `value` refers to, at any remove.
void CopyReferred(const Value& value, const Value& all, Value& used) {
  if (const Array* items = value.AsArray()) {
    for (const Value& item : *items) CopyReferred(item, all, used);
  }
  if (const Object* members = value.AsObject()) {
    for (const auto& [name, member] : *members) CopyReferred(member, all, used);
  }
  std::string_view target = value["$ref"].Text();
  if (!absl::ConsumePrefix(&target, "#/components/")) return;
  const auto [kind, name] = std::pair<std::string, std::string>(absl::StrSplit(target, '/'));
  if (!used[kind][name].IsNull()) return;
  ABSL_CHECK(!all[kind][name].IsNull()) << "OpenAPI has no component " << target;
  Value group = used[kind];
  group.Set(name, all[kind][name]);
  used.Set(kind, std::move(group));
  CopyReferred(all[kind][name], all, used);
}

}  // namespace

Value OpenApi(const Catalog& catalog) {
  static const Written& written = *new Written();
  Value document = written.base;
  document.Set("servers", Array{Object{{"url", catalog.url}}});
  document.Set("x-service-info",
               Object{{"categories", Array{"compute", "developer-tools"}},
                      {"docs", Object{{"homepage", catalog.url + "/"},
                                      {"apiReference", catalog.url + "/openapi.json"},
                                      {"llms", catalog.url + "/llms.txt"}}}});
  document.Set("paths", Paths(written.paths_by_tag, catalog));

  Value all = written.base["components"];
  all.Set("schemas", written.schemas);
  all.Set("responses", ErrorResponses(written.errors, catalog));
  Value used = Object{{"securitySchemes", all["securitySchemes"]}};
  CopyReferred(document["paths"], all, used);
  document.Erase("components");
  document.Set("components", std::move(used));
  return document;
}

}  // namespace tollbox::gateway::discovery
