#include "cli/client/audit_report.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "libs/evm/dollars.h"

namespace tollbox::cli {
namespace {

using books::v1::Finding;

struct Heading {
  Finding::Kind kind;
  std::string_view field;
  std::string_view title;
};

constexpr Heading kHeadings[] = {
    {Finding::KIND_OWED_BY_US, "owedByUs", "We owe"},
    {Finding::KIND_OWED_TO_US, "owedToUs", "We are owed"},
    {Finding::KIND_UNEXPLAINED, "unexplained", "Received from elsewhere"},
    {Finding::KIND_MISMATCH, "mismatches", "Mismatches"},
};

json::Value JsonOf(const Finding& finding) {
  return json::Object{{"subject", finding.subject()},
                      {"payer", finding.payer()},
                      {"amount", evm::FormatDollars(finding.amount())},
                      {"detail", finding.detail()}};
}

std::string LineOf(const Finding& finding) {
  std::string line = "  " + finding.subject();
  if (finding.amount() > 0) absl::StrAppend(&line, "  $", evm::FormatDollars(finding.amount()));
  if (!finding.payer().empty()) absl::StrAppend(&line, "  ", finding.payer());
  return absl::StrCat(line, "\n    ", finding.detail(), "\n");
}

}  // namespace

void AuditReport::Add(const books::v1::ReconcileResponse& page) {
  for (const Finding& finding : page.findings()) Add(finding);
  for (const auto& [what, count] : page.checked()) checked_[what] += count;
  for (const auto& [rail, count] : page.skipped()) skipped_[rail] += count;
}

void AuditReport::AddMismatch(std::string subject, std::string detail) {
  Finding finding;
  finding.set_kind(Finding::KIND_MISMATCH);
  finding.set_subject(std::move(subject));
  finding.set_detail(std::move(detail));
  Add(finding);
}

void AuditReport::Add(const Finding& finding) {
  Group& group = groups_[finding.kind()];
  ++group.count;
  // An edited row can hold any amount.
  group.amount += std::clamp<int64_t>(finding.amount(), 0, INT64_MAX - group.amount);
  if (group.kept.size() < limit_) group.kept.push_back(finding);
}

const AuditReport::Group& AuditReport::GroupOf(Finding::Kind kind) const {
  static const Group kNone;
  const auto group = groups_.find(kind);
  return group == groups_.end() ? kNone : group->second;
}

json::Value AuditReport::ToJson() const {
  json::Value report = json::Object{{"balanced", mismatches() == 0},
                                    {"checked", json::Object(checked_.begin(), checked_.end())},
                                    {"skipped", json::Object(skipped_.begin(), skipped_.end())}};
  for (const Heading& heading : kHeadings) {
    const Group& group = GroupOf(heading.kind);
    json::Value fields = json::Object{{"count", group.count}};
    if (heading.kind != Finding::KIND_MISMATCH) {
      fields.Set("amount", evm::FormatDollars(group.amount));
    }
    fields.Set("items", json::Array(std::from_range, group.kept | std::views::transform(JsonOf)));
    report.Set(heading.field, std::move(fields));
  }
  return report;
}

std::string AuditReport::ToText() const {
  std::string text =
      absl::StrCat("Checked ", absl::StrJoin(checked_, ", ", absl::PairFormatter(": ")), "\n");
  for (const auto& [rail, count] : skipped_) {
    absl::StrAppend(&text, "Skipped ", count, " on ", rail,
                    ", which is an earlier local chain or no longer configured\n");
  }
  for (const Heading& heading : kHeadings) {
    const Group& group = GroupOf(heading.kind);
    if (group.count == 0) continue;
    const bool is_money = heading.kind != Finding::KIND_MISMATCH;
    absl::StrAppend(&text, "\n", heading.title, ": ",
                    is_money ? "$" + evm::FormatDollars(group.amount) : absl::StrCat(group.count),
                    "\n");
    for (const Finding& finding : group.kept) text += LineOf(finding);
    if (const int64_t rest = group.count - std::ssize(group.kept); rest > 0) {
      absl::StrAppend(&text, "  and ", rest, " more; --limit lists them\n");
    }
  }
  return text + (mismatches() == 0 ? "\nThe books balance." : "\nThe books do not balance.");
}

}  // namespace tollbox::cli
