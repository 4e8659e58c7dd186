#include "gateway/web/routes.h"

#include <absl/strings/str_cat.h>

#include "gateway/embedded.h"

namespace tollbox::gateway::web {
namespace {

// The page shows strangers' output and holds a key. It may load and reach only its own origin, and
// Trusted Types leave it no way to turn text into markup.
constexpr std::string_view kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

std::string_view TypeOf(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

Answer<http::Response> Serve(std::string_view name) {
  const std::optional<std::string_view> text = Embedded(absl::StrCat("web/", name));
  if (!text)
    return Refuse(ProblemKind::kNotFound, "not_found", "The page has no such asset. Load / again.");
  http::Response response = http::TextResponse(std::string(*text), TypeOf(name));
  response.headers.emplace_back("Content-Security-Policy", kContentPolicy);
  response.headers.emplace_back("Cross-Origin-Opener-Policy", "same-origin");
  response.headers.emplace_back("Referrer-Policy", "no-referrer");
  return response;
}

Task<Answer<http::Response>> GetPage(http::Request) { co_return Serve("index.html"); }

Task<Answer<http::Response>> GetAsset(http::Request request) {
  co_return Serve("assets/" + request.parameter);
}

}  // namespace

void AddRoutes(http::Router& router) {
  router.Add({"GET", "/", 0, GetPage});
  router.Add({"GET", "/assets/{name}", 0, GetAsset});
}

}  // namespace tollbox::gateway::web
