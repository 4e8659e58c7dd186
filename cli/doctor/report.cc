#include <absl/strings/str_format.h>

#include <algorithm>

#include "cli/doctor/checks.h"

namespace tollbox::cli::doctor {

void Report::Pass(std::string_view check, std::string_view detail) {
  findings_.push_back({std::string(check), "ok", std::string(detail), ""});
}

void Report::Warn(std::string_view check, std::string_view detail, std::string_view cure) {
  findings_.push_back({std::string(check), "warn", std::string(detail), std::string(cure)});
}

void Report::Fail(std::string_view check, std::string_view detail, std::string_view cure) {
  findings_.push_back({std::string(check), "fail", std::string(detail), std::string(cure)});
}

int Report::failures() const {
  return static_cast<int>(std::ranges::count(findings_, "fail", &Finding::status));
}

json::Value Report::ToJson() const {
  json::Array checks;
  for (const auto& [check, status, detail, cure] : findings_) {
    checks.emplace_back(json::Object{{"check", check},
                                     {"status", status},
                                     {"detail", detail},
                                     {"cure", cure.empty() ? json::Value() : cure}});
  }
  return json::Object{{"ok", failures() == 0}, {"checks", std::move(checks)}};
}

std::string Report::ToText() const {
  std::string text;
  for (const auto& [check, status, detail, cure] : findings_) {
    absl::StrAppendFormat(&text, "%-6s%-12s%s\n", status == "fail" ? "FAIL" : status, check,
                          detail);
    if (!cure.empty()) absl::StrAppendFormat(&text, "%18s-> %s\n", "", cure);
  }
  return text;
}

}  // namespace tollbox::cli::doctor
