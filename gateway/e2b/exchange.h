#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "gateway/e2b/sandbox.h"
#include "gateway/http/router.h"

// What the door's routes share: who is asking, and the shapes of requests and replies.
namespace tollbox::gateway::e2b {

// For a command or a cell of 1 MiB, with JSON's escapes.
inline constexpr size_t kMaxRequestBytes = 4 << 20;

// A request that has brought a key.
struct ApiRequest {
  const Backend& backend;
  http::Request received;
  job::v1::Caller caller;
  // An object.
  json::Value body;
};

http::Route ApiRoute(const Backend& backend, std::string method, std::string path,
                     Responding (*handler)(ApiRequest request));
// The key's own sandbox that the path names. It has not ended.
Task<Answer<Sandbox>> NamedSandbox(const ApiRequest& request);

// Connect calls in a sandbox that runs: with one reply, and with a stream of them.
using Replying = Task<Answer<json::Value>>;
http::Route CallRoute(const Backend& backend, std::string path,
                      Replying (*handler)(Sandbox sandbox, json::Value message));
http::Route StreamRoute(const Backend& backend, std::string path,
                        Responding (*handler)(Sandbox sandbox, json::Value message));

// Refuses all but the sandbox's one user. Empty means that one.
Answer<> CheckUser(std::string_view user);
// The same for the user that a request's headers name.
Answer<> CheckUser(const Origin& origin);
bool NamesSandbox(const Headers& headers);

Answer<> CheckFields(const json::Value& schema, const json::Value& body);
// Parses a body, which may be empty.
Answer<json::Value> ParseBody(std::string_view body);

std::string UnescapeQuery(std::string_view escaped);
using Query = std::map<std::string, std::string>;
Query ParseQuery(std::string_view query);

// An absolute path with no "." or "..". The SDKs' relative paths start from the user's home.
std::string AbsolutePath(std::string_view written);

http::Response NoContent();
http::Response Created(const json::Value& body);
// With milliseconds.
std::string IsoTime(absl::Time time);
absl::Time TimeOf(const google::protobuf::Timestamp& time);

// One item of a listing, which is in order of `created`.
struct Listed {
  absl::Time created;
  std::string id;
  json::Value view;
};
// The page that the query's `order`, `limit` and `nextToken` ask for.
Answer<http::Response> PageOf(std::vector<Listed> items, Query query);

}  // namespace tollbox::gateway::e2b
