#include "gateway/e2b/exchange.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <boost/url/pct_string_view.hpp>
#include <filesystem>

#include "gateway/e2b/connect.h"
#include "gateway/e2b/refusals.h"
#include "gateway/request/qualify.h"
#include "libs/text/text.h"
#include "operations/sandbox/workspace.h"
#include "operations/schema.h"

namespace tollbox::gateway::e2b {
namespace {

constexpr size_t kDefaultPageSize = 100;

Responding ServeApi(const Backend& backend, Responding (*handler)(ApiRequest),
                    http::Request received) {
  Answer<job::v1::Caller> caller = co_await backend.pipeline.Identify(received.origin);
  CO_RETURN_IF_REFUSED(caller);
  if (caller->key_id().empty()) {
    co_return Refuse(ProblemKind::kUnauthenticated, "api_key_required",
                     "Set E2B_API_KEY to a Tollbox key. A wallet can buy one at POST /credits.");
  }
  Answer<json::Value> body = ParseBody(received.body);
  CO_RETURN_IF_REFUSED(body);
  co_return co_await handler({backend, std::move(received), *std::move(caller), *std::move(body)});
}

Responding ServeCall(const Backend& backend, Replying (*handler)(Sandbox, json::Value),
                     http::Request received) {
  CO_RETURN_IF_REFUSED(CheckUser(received.origin));
  Answer<Sandbox> sandbox = co_await Sandbox::Enter(backend, received.origin);
  CO_RETURN_IF_REFUSED(sandbox);
  Answer<json::Value> message = ParseBody(received.body);
  CO_RETURN_IF_REFUSED(message);
  Answer<json::Value> reply = co_await handler(*std::move(sandbox), *std::move(message));
  co_return reply.transform(http::JsonResponse);
}

Responding ServeStream(const Backend& backend, Responding (*handler)(Sandbox, json::Value),
                       http::Request received) {
  CO_RETURN_IF_REFUSED(CheckUser(received.origin));
  Answer<Sandbox> sandbox = co_await Sandbox::Enter(backend, received.origin);
  CO_RETURN_IF_REFUSED(sandbox);
  Answer<json::Value> message = co_await MessageReader(received, kMaxRequestBytes).Next();
  CO_RETURN_IF_REFUSED(message);
  co_return co_await handler(*std::move(sandbox), *std::move(message));
}

// Sorts as the items were created, and stays a place in that order once its item has gone.
std::string CursorOf(const Listed& item) {
  return absl::StrFormat("%020d-%s", absl::ToUnixMicros(item.created), item.id);
}

}  // namespace

http::Route ApiRoute(const Backend& backend, std::string method, std::string path,
                     Responding (*handler)(ApiRequest request)) {
  return {.method = std::move(method),
          .path = std::move(path),
          .max_body_bytes = kMaxRequestBytes,
          .handler = std::bind_front(ServeApi, std::cref(backend), handler),
          .refusal = ApiRefusal};
}

Task<Answer<Sandbox>> NamedSandbox(const ApiRequest& request) {
  const SessionRef named = {.id = request.received.first_parameter};
  Answer<Session> session = co_await request.backend.client.Find(request.caller, named);
  CO_RETURN_IF_REFUSED(session);
  CO_RETURN_IF_REFUSED(CheckOpen(*session));
  co_return Sandbox(request.backend, request.received.origin, *std::move(session));
}

http::Route CallRoute(const Backend& backend, std::string path,
                      Replying (*handler)(Sandbox sandbox, json::Value message)) {
  return {.method = "POST",
          .path = std::move(path),
          .max_body_bytes = kMaxRequestBytes,
          .handler = std::bind_front(ServeCall, std::cref(backend), handler),
          .refusal = CallRefusal};
}

http::Route StreamRoute(const Backend& backend, std::string path,
                        Responding (*handler)(Sandbox sandbox, json::Value message)) {
  return {.method = "POST",
          .path = std::move(path),
          .max_body_bytes = kMaxRequestBytes,
          .handler = std::bind_front(ServeStream, std::cref(backend), handler),
          .refusal = StreamRefusal};
}

Answer<> CheckUser(std::string_view user) {
  if (user.empty() || user == "user") return {};
  return NotOffered(absl::StrCat("the user ", text::Quote(user)),
                    "A sandbox has no root: all in it runs as \"user\".");
}

Answer<> CheckUser(const Origin& origin) {
  std::string_view encoded = FindHeader(origin.headers, "authorization");
  std::string credentials;
  if (!absl::ConsumePrefix(&encoded, "Basic ")) return {};
  if (!absl::Base64Unescape(encoded, &credentials)) return Invalid("The user must be base64.");
  return CheckUser(credentials.substr(0, credentials.find(':')));
}

bool NamesSandbox(const Headers& headers) { return !FindHeader(headers, "e2b-sandbox-id").empty(); }

Answer<> CheckFields(const json::Value& schema, const json::Value& body) {
  const absl::Status checked = operations::CheckSchema(schema, body);
  return checked.ok() ? Answer<>() : Invalid(checked.message());
}

Answer<json::Value> ParseBody(std::string_view body) {
  if (absl::StripAsciiWhitespace(body).empty()) return json::Object();
  return ParseRequest(body, "The body");
}

std::string UnescapeQuery(std::string_view escaped) {
  boost::urls::encoding_opts options;
  options.space_as_plus = true;
  const auto valid = boost::urls::make_pct_string_view(escaped);
  return valid ? valid->decode(options) : std::string(escaped);
}

Query ParseQuery(std::string_view query) {
  Query parsed;
  for (const std::string_view pair : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(pair, absl::MaxSplits('=', 1));
    // A list may be written either way.
    std::string& value = parsed[UnescapeQuery(parts.first)];
    absl::StrAppend(&value, value.empty() ? "" : ",", UnescapeQuery(parts.second));
  }
  return parsed;
}

std::string AbsolutePath(std::string_view written) {
  const std::filesystem::path home = operations::ExpandHome("~");
  std::string path = (home / operations::ExpandHome(written)).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

http::Response NoContent() { return {.status = 204}; }

http::Response Created(const json::Value& body) {
  http::Response response = http::JsonResponse(body);
  response.status = 201;
  return response;
}

std::string IsoTime(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}

absl::Time TimeOf(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

Answer<http::Response> PageOf(std::vector<Listed> items, Query query) {
  size_t limit = kDefaultPageSize;
  if (query.contains("limit") && (!absl::SimpleAtoi(query["limit"], &limit) || limit == 0))
    return Invalid("limit must be a whole number, 1 or more.");
  const bool ascends = query["order"] == "asc";
  const auto precedes = [&](const std::string& one, const std::string& other) {
    return ascends ? one < other : other < one;
  };
  if (const std::string& last = query["nextToken"]; !last.empty())
    std::erase_if(items, [&](const Listed& item) { return !precedes(last, CursorOf(item)); });
  std::ranges::sort(items, precedes, CursorOf);

  json::Array views;
  for (const Listed& item : items) {
    if (views.size() < limit) views.push_back(item.view);
  }
  http::Response response = http::JsonResponse(std::move(views));
  if (items.size() > limit)
    response.headers.emplace_back("X-Next-Token", CursorOf(items[limit - 1]));
  return response;
}

}  // namespace tollbox::gateway::e2b
