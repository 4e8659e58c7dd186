#include <algorithm>

#include "executor-svc/tools/pure.h"

namespace tollbox::executor::tools {
namespace {

using json::Object;

// A body may well have a `status` of its own, so nothing else may stand beside these three.
bool IsWholeResponse(const json::Value& given) {
  const int64_t status = given["status"].AsInteger().value_or(0);
  if (status < 100 || status > 599) return false;
  return std::ranges::all_of(*given.AsObject(), [](const auto& member) {
    return member.first == "status" || member.first == "body" ||
           (member.first == "headers" && (member.second.AsObject() || member.second.IsNull()));
  });
}

Object UsualHeaders(const json::Value& body) {
  if (body.IsNull()) return {};
  return {{"content-type", body.AsString() ? "text/plain; charset=utf-8" : "application/json"}};
}

}  // namespace

Output MockApiCall(const json::Value& arguments) {
  json::Value request = Object{{"method", arguments["method"]}, {"url", arguments["url"]}};
  for (const std::string_view name : {"headers", "body"}) {
    if (!arguments[name].IsNull()) request.Set(name, arguments[name]);
  }
  const json::Value& given = arguments["response"];
  json::Value response = IsWholeResponse(given) ? given : Object{{"status", 200}, {"body", given}};
  if (response["headers"].IsNull()) response.Set("headers", UsualHeaders(response["body"]));
  if (response["body"].IsNull()) response.Set("body", nullptr);
  return Object{
      {"simulated", true}, {"request", std::move(request)}, {"response", std::move(response)}};
}

}  // namespace tollbox::executor::tools
