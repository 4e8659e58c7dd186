#include "gateway/rest/warnings.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "libs/json/json.h"
#include "libs/text/text.h"
#include "operations/sandbox/arguments.h"

namespace tollbox::gateway::rest {

std::vector<std::string> IgnoredInQuery(std::string_view query,
                                        const std::vector<std::string>& known) {
  constexpr size_t kMaxNamed = 8;
  std::vector<std::string> warnings;
  for (const std::string_view pair : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const std::string_view name = pair.substr(0, pair.find('='));
    if (std::ranges::contains(known, name) || warnings.size() == kMaxNamed) continue;
    warnings.push_back(absl::StrCat("The query's ", text::Quote(name),
                                    " was ignored. This route's query takes ",
                                    known.empty() ? "nothing" : absl::StrJoin(known, ", "), "."));
  }
  return warnings;
}

void AddWarnings(const std::vector<std::string>& warnings, http::Response& response) {
  if (warnings.empty()) return;
  json::Value reply = json::Parse(response.body).value_or(nullptr);
  json::Array all(warnings.begin(), warnings.end());
  if (!reply.AsObject()) {
    response.headers.emplace_back("Tollbox-Warnings", json::Write(std::move(all)));
    return;
  }
  all.append_range(operations::Items(reply["warnings"]));
  reply.Set("warnings", std::move(all));
  response.body = json::Write(reply);
}

}  // namespace tollbox::gateway::rest
