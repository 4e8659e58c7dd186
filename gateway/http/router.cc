#include "gateway/http/router.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "libs/text/text.h"

namespace tollbox::gateway::http {
namespace {

// A base URL with a slash at its end is common, and so is a slash at the end of the path.
std::string_view PathOf(std::string_view target) {
  std::string_view path = target.substr(0, target.find('?'));
  while (path.starts_with("//")) path.remove_prefix(1);
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

std::optional<std::vector<std::string_view>> ParametersOf(std::string_view pattern,
                                                          std::string_view path) {
  std::vector<std::string_view> parameters;
  for (size_t fixed = 0; (fixed = pattern.find('{')) != std::string_view::npos;) {
    if (!path.starts_with(pattern.substr(0, fixed))) return std::nullopt;
    pattern.remove_prefix(fixed);
    path.remove_prefix(fixed);
    const bool takes_rest = pattern.find('}') + 1 == pattern.size() && pattern != "{id}";
    parameters.push_back(takes_rest ? path : path.substr(0, path.find('/')));
    if (parameters.back().empty()) return std::nullopt;
    pattern.remove_prefix(pattern.find('}') + 1);
    path.remove_prefix(parameters.back().size());
  }
  return pattern == path ? std::optional(parameters) : std::nullopt;
}

constexpr std::string_view kAskedMethod = "access-control-request-method";

// The headers are echoed because a wildcard does not cover Authorization.
Task<Answer<Response>> AllowPreflight(Request request) {
  const auto asked = [&](std::string_view name) {
    return std::string(FindHeader(request.origin.headers, name));
  };
  co_return Response{
      .headers = {{"Access-Control-Allow-Methods", asked(kAskedMethod)},
                  {"Access-Control-Allow-Headers", asked("access-control-request-headers")},
                  {"Access-Control-Max-Age", "7200"}}};
}

}  // namespace

const Upstreams* Router::UpstreamsFor(const Headers& headers) const {
  const bool relayed = upstreams_ != nullptr && upstreams_->Serves(FindHeader(headers, "host"));
  return relayed ? upstreams_ : nullptr;
}

Answer<const Route*> Router::Match(std::string_view method, std::string_view target,
                                   Request& request) const {
  // A browser's preflight may name any path, so that its script gets to read the real request's
  // 404.
  static const Route& preflight = *new Route{"OPTIONS", "preflight", 0, AllowPreflight};
  if (method == "OPTIONS" && !FindHeader(request.origin.headers, kAskedMethod).empty())
    return &preflight;
  const std::string_view path = PathOf(target);
  request.origin.path = text::ToValidUtf8(path);
  if (const size_t mark = target.find('?'); mark != std::string_view::npos) {
    request.query = target.substr(mark + 1);
  }
  std::vector<std::string> allowed;
  for (const Route& route : routes_) {
    const auto parameters = ParametersOf(route.path, path);
    if (!parameters || (route.applies && !route.applies(request.origin.headers))) continue;
    if (route.method == "*" || route.method == (method == "HEAD" ? "GET" : method)) {
      if (!parameters->empty()) {
        request.first_parameter = parameters->front();
        request.parameter = parameters->back();
      }
      return &route;
    }
    allowed.push_back(route.method);
  }

  if (allowed.empty()) {
    std::vector<std::string> routes;
    for (const Route& route : routes_) {
      if (!route.refusal) routes.push_back(absl::StrCat(route.method, " ", route.path));
    }
    return Refuse(ProblemKind::kNotFound, "not_found",
                  absl::StrCat("There is no route ", text::Quote(path), ". The routes are ",
                               absl::StrJoin(routes, ", "), "."));
  }
  Problem problem = MakeProblem(ProblemKind::kWrongMethod, "method_not_allowed",
                                absl::StrCat("Use ", absl::StrJoin(allowed, " or "), " here."));
  job::v1::Header& allow = *problem.add_headers();
  allow.set_name("Allow");
  allow.set_value(absl::StrJoin(allowed, ", "));
  return std::unexpected(std::move(problem));
}

}  // namespace tollbox::gateway::http
