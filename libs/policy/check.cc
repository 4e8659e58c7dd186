#include "libs/policy/check.h"

#include <absl/strings/str_cat.h>

#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::policy {
namespace {

using json::Value;

// What the caller sent is put in place and never searched for more paths.
Value FillText(std::string_view text, const Value& facts) {
  const std::vector<std::string_view> parts = SplitTemplate(text);
  const auto find = [&](size_t i) -> const Value& { return Path::Parse(parts[i])->Find(facts); };
  if (parts.size() == 3 && parts[0].empty() && parts[2].empty()) return find(1);
  std::string filled(parts[0]);
  for (size_t i = 1; i < parts.size(); i += 2) {
    const Value& value = find(i);
    absl::StrAppend(&filled, value.AsString() ? *value.AsString() : json::Write(value),
                    parts[i + 1]);
  }
  return filled;
}

Value Fill(const Value& form, const Value& facts) {
  if (const json::Object* members = form.AsObject()) {
    json::Object filled;
    for (const auto& [name, member] : *members) filled.emplace_back(name, Fill(member, facts));
    return filled;
  }
  if (const json::Array* items = form.AsArray()) {
    json::Array filled;
    for (const Value& item : *items) filled.push_back(Fill(item, facts));
    return filled;
  }
  return form.AsString() ? FillText(form.Text(), facts) : form;
}

CheckAnswer Refusal(const Check& check, const Value& reply) {
  std::string message = check.message;
  if (message.empty()) message = absl::StrCat("the check \"", check.name, "\" refused this call");
  if (check.reason_from && !check.reason_from->Find(reply).IsNull()) {
    const Value& reason = check.reason_from->Find(reply);
    absl::StrAppend(&message, ": ",
                    text::Quote(reason.AsString() ? *reason.AsString() : json::Write(reason)));
  }
  return {.message = std::move(message)};
}

}  // namespace

std::vector<std::string_view> SplitTemplate(std::string_view text) {
  std::vector<std::string_view> parts;
  for (;;) {
    const size_t open = text.find("${");
    const size_t close = text.find('}', open);
    if (close == std::string_view::npos) break;
    parts.push_back(text.substr(0, open));
    parts.push_back(text.substr(open + 2, close - open - 2));
    text.remove_prefix(close + 1);
  }
  parts.push_back(text);
  return parts;
}

Value Check::Question(const Value& facts) const { return Fill(request, facts); }

absl::StatusOr<CheckAnswer> Check::Interpret(int status, std::string_view body) const {
  const absl::StatusOr<Value> reply = json::Parse(body);
  if (deny_statuses.contains(status)) return Refusal(*this, reply.value_or(Value()));
  if (status != 200) return absl::UnavailableError(absl::StrCat("it answered HTTP ", status));
  if (!reply.ok()) return absl::UnavailableError("its answer is not JSON");

  absl::Status unreadable;
  for (const Condition& condition : allow_if) {
    const Match match = condition.Test(*reply);
    const bool absent =
        condition.op() != Operator::kExists && condition.path().Find(*reply).IsNull();
    if (absent || match == Match::kWrongType) {
      unreadable = absl::UnavailableError(
          absl::StrCat("its answer has no \"", condition.path().text(), "\" of the right type"));
    } else if (match == Match::kNo) {
      return Refusal(*this, *reply);
    }
  }
  if (!unreadable.ok()) return unreadable;
  return CheckAnswer{.allowed = true};
}

}  // namespace tollbox::policy
