#include "cli/history/history.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "cli/client/gateway.h"
#include "cli/framework/format.h"
#include "common/rpc/time.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

std::optional<absl::Duration> ParseAge(std::string_view text) {
  if (int days = 0; text.ends_with('d') && absl::SimpleAtoi(absl::StripSuffix(text, "d"), &days)) {
    return days * absl::Hours(24);
  }
  absl::Duration age;
  return absl::ParseDuration(text, &age) ? std::optional(age) : std::nullopt;
}

void Store(absl::Time time, google::protobuf::Timestamp& stored) {
  stored.set_seconds(absl::ToUnixSeconds(time));
  stored.set_nanos(static_cast<int32_t>(
      absl::ToInt64Nanoseconds(absl::UTCTimeZone().At(time).subsecond) % 1'000'000'000));
}

constexpr size_t kMaxShownBytes = 8 << 10;

json::Value Parsed(std::string_view text) {
  return json::Parse(text, kMaxReplyDepth).value_or(nullptr);
}

int64_t Milliseconds(const google::protobuf::Duration& duration) {
  return absl::ToInt64Milliseconds(rpc::FromProto(duration));
}

// Such as "key key_1, agent scout": those of the named members that are set.
std::string List(const json::Value& fields,
                 std::initializer_list<std::pair<std::string_view, std::string_view>> names) {
  std::vector<std::string> parts;
  for (const auto& [name, word] : names) {
    if (!fields[name].IsNull()) parts.push_back(absl::StrCat(word, " ", Cell(fields[name])));
  }
  return absl::StrJoin(parts, ", ");
}

std::string TellPayment(const json::Value& story) {
  if (story["receipt"]["payment"]["amount"].Text() == "0") {
    return absl::StrCat("free (", Cell(story["protocol"]), ")");
  }
  const json::Value& settlement = story["settlement"];
  return absl::StrCat("$", Cell(story["amount"]), " by ", Cell(story["protocol"]), ", ",
                      settlement.IsNull() ? "authorized, but the log has no settlement for it"
                                          : absl::StrCat("settled at ", Cell(settlement["time"]),
                                                         " in ", Cell(settlement["reference"])));
}

// Each member on a line of its own. Text keeps its line breaks, behind a margin.
std::string TellMembers(const json::Value& value) {
  if (value.AsObject() == nullptr)
    return value.IsNull() ? "  (expired)\n" : "  " + Cell(value) + "\n";
  std::string told;
  for (const auto& [name, member] : *value.AsObject()) {
    const bool has_lines = member.Text().contains('\n');
    std::string text = has_lines ? "\n" + std::string(absl::StripSuffix(member.Text(), "\n"))
                                 : " " + json::Write(member);
    if (text.size() > kMaxShownBytes) {
      text = absl::StrCat(text::DropCutCharacter(std::string_view(text).substr(0, kMaxShownBytes)),
                          " (cut; --json gives it all)");
    }
    absl::StrAppend(&told, "  ", Cell(name), ":", absl::StrReplaceAll(text, {{"\n", "\n    | "}}),
                    "\n");
  }
  return told;
}

bool StartsFormula(std::string_view text) {
  if (text.starts_with('\t') || text.starts_with('\r') || text.starts_with('\n')) return true;
  text.remove_prefix(std::min(text.find_first_not_of("\" \t\n\v\f\r"), text.size()));
  constexpr std::string_view kSigns[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return text.starts_with(sign); });
}

// A spreadsheet that splits at semicolons or tabs does not see our quotes, so for it a cell starts
// after each of those, and after each line break.
std::string Defused(std::string_view text) {
  std::string defused;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool starts_cell = i == 0 || std::string_view(";\t\r\n").contains(text[i - 1]);
    if (starts_cell && StartsFormula(text.substr(i))) defused += '\'';
    defused += text[i];
  }
  return defused;
}

std::string Field(const json::Value& value) {
  if (value.AsString() == nullptr) return value.IsNull() ? "" : json::Write(value);
  std::string text = Defused(value.Text());
  // Some spreadsheets also split at a semicolon, a tab or a space.
  if (text.find_first_of("\",;\t\r\n ") == std::string::npos) return text;
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

}  // namespace

absl::StatusOr<absl::Time> ParseMoment(std::string_view flag, std::string_view text, absl::Time now,
                                       absl::Duration into_day) {
  absl::Time time;
  if (const auto age = ParseAge(text); age && *age >= absl::ZeroDuration()) return now - *age;
  if (absl::ParseTime("%Y-%m-%d", text, &time, nullptr)) return time + into_day;
  if (absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) return time;
  return absl::InvalidArgumentError(absl::StrCat(
      flag,
      " must be a day such as 2027-03-01, a time such as 2027-03-01T12:00:00Z, or an age "
      "such as 90m, 12h or 7d"));
}

void PeriodOptions::AddOptions(std::vector<Option>& options) {
  options.insert(options.end(),
                 {{"--since", "WHEN", &since, "Such as 12h, 7d, 2027-03-01 (UTC) or a full time"},
                  {"--until", "WHEN", &until, "The same; a day is included"}});
}

absl::StatusOr<history::v1::Period> PeriodOptions::Read(absl::Time now) const {
  history::v1::Period period;
  absl::Time start = absl::InfinitePast();
  if (since) {
    ABSL_ASSIGN_OR_RETURN(start, ParseMoment("--since", *since, now, absl::ZeroDuration()));
    Store(start, *period.mutable_since());
  }
  if (until) {
    ABSL_ASSIGN_OR_RETURN(const absl::Time end,
                          ParseMoment("--until", *until, now, absl::Hours(24)));
    if (end <= start) return absl::InvalidArgumentError("--since must come before --until");
    Store(end, *period.mutable_until());
  }
  return period;
}

json::Object JobFields(const history::v1::JobSummary& job) {
  const absl::Time time =
      absl::FromUnixSeconds(job.time().seconds()) + absl::Nanoseconds(job.time().nanos());
  const auto if_ran = [&](const json::Value& value) { return job.ran() ? value : json::Value(); };
  return {
      {"time", absl::FormatTime("%E4Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone())},
      {"jobId", TextOrNull(job.job_id())},
      {"requestId", TextOrNull(job.request_id())},
      {"operation", job.operation()},
      {"dryRun", if_ran(job.dry_run())},
      {"outcome", job.outcome()},
      {"exitCode", if_ran(job.exit_code())},
      {"payer", TextOrNull(job.caller().payer())},
      {"keyId", TextOrNull(job.caller().key_id())},
      {"grant", TextOrNull(job.caller().grant())},
      {"agentId", TextOrNull(job.caller().agent_id())},
      {"sessionId", TextOrNull(job.session_id())},
      {"address", TextOrNull(job.caller().address())},
      {"protocol", if_ran(job.protocol())},
      {"amount", if_ran(evm::FormatDollars(job.amount()))},
      {"reference", TextOrNull(job.reference())},
      {"elapsedMs", if_ran(Milliseconds(job.elapsed()))},
      {"wallMs", if_ran(Milliseconds(job.wall_time()))},
      {"cpuMs", if_ran(Milliseconds(job.cpu_time()))},
      {"proofHash", crypto::ToHex(job.proof_hash())},
  };
}

json::Value StoryFields(const history::v1::GetStoryResponse& story) {
  json::Value fields = JobFields(story.job());
  fields.Set("receipt", Parsed(story.receipt()));
  fields.Set("settlement", Parsed(story.settlement()));
  fields.Set("refund", Parsed(story.refund()));
  fields.Set("request", Parsed(story.request_json()));
  fields.Set("reply", Parsed(story.reply_json()));
  return fields;
}

std::string TellStory(const json::Value& story) {
  const json::Value& receipt = story["receipt"];
  std::string told;
  const auto line = [&](std::string_view title, std::string_view text) {
    if (!text.empty()) absl::StrAppendFormat(&told, "%-10s%s\n", title, text);
  };
  line("Job", absl::StrCat(Cell(story["jobId"]), ": ", Cell(story["operation"]),
                           story["dryRun"].AsBool() == true ? " (dry run)" : "", " at ",
                           Cell(story["time"])));
  line("Caller", List(story, {{"payer", "payer"},
                              {"keyId", "key"},
                              {"grant", "grant"},
                              {"agentId", "agent"},
                              {"sessionId", "session"},
                              {"address", "from"},
                              {"requestId", "request"}}));
  line("Receipt", Cell(story["proofHash"]));
  line("Decision", List(receipt["decision"], {{"verdict", "verdict"},
                                              {"rule", "rule"},
                                              {"policy", "policy"},
                                              {"checks", "checks"},
                                              {"approved", "approved"}}));
  if (story["exitCode"].IsNull()) {
    line("Outcome", absl::StrCat(Cell(story["outcome"]), ", code ", Cell(receipt["code"])));
    return told;
  }
  line("Ran",
       List(receipt, {{"launcher", "launcher"}, {"image", "image"}, {"network", "network"}}));
  line("Outcome", absl::StrCat(Cell(story["outcome"]), ", exit code ", Cell(story["exitCode"])));
  line("Timings",
       absl::StrCat(Cell(story["elapsedMs"]), " ms from arrival to result; it ran for ",
                    Cell(story["wallMs"]), " ms, and used ", Cell(story["cpuMs"]), " ms of CPU"));
  line("Payment", TellPayment(story));
  line("Refunded",
       List(story["refund"], {{"time", "at"}, {"recipient", "to"}, {"reference", "in"}}));
  return absl::StrCat(told, "Request\n", TellMembers(story["request"]), "Reply\n",
                      TellMembers(story["reply"]));
}

std::string Cell(const json::Value& value) {
  if (value.IsNull()) return "-";
  const bool is_plain =
      value.AsString() != nullptr && std::ranges::none_of(value.Text(), absl::ascii_iscntrl);
  return is_plain ? std::string(value.Text()) : json::Write(value);
}

std::string CsvHeading(const json::Object& row) {
  return absl::StrJoin(row, ",", [](std::string* out, const auto& cell) { *out += cell.first; });
}

std::string CsvRecord(const json::Object& row) {
  return absl::StrJoin(row, ",",
                       [](std::string* out, const auto& cell) { *out += Field(cell.second); });
}

}  // namespace tollbox::cli
