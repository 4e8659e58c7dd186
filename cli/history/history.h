#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/framework/command.h"
#include "libs/json/value.h"
#include "tollbox/history/v1/history.pb.h"

// What `tollbox jobs` and `tollbox revenue` are asked, and how they show jobs to programs and
// people.

namespace tollbox::cli {

// A day in UTC, an RFC 3339 time, or a length of time before now. `into_day` is added to a day.
absl::StatusOr<absl::Time> ParseMoment(std::string_view flag, std::string_view text, absl::Time now,
                                       absl::Duration into_day);

// --since and --until, each of which is such a moment.
struct PeriodOptions {
  // They point into this object.
  void AddOptions(std::vector<Option>& options);
  // A day given to --until is included.
  absl::StatusOr<history::v1::Period> Read(absl::Time now) const;

  std::optional<std::string> since;
  std::optional<std::string> until;
};

// Always the same members in the same order, none of them nested. What is absent is null.
json::Object JobFields(const history::v1::JobSummary& job);

// Those, and the log's entries, the request and the reply.
json::Value StoryFields(const history::v1::GetStoryResponse& story);
// `story` is what StoryFields gave.
std::string TellStory(const json::Value& story);

// A value on one line, so that a label cannot pass for another row. "-" for null.
std::string Cell(const json::Value& value);

// CSV that a spreadsheet opens safely: text that it would take for a formula gets a leading "'".

// The names of an object's members, and their values. Each is one record, with no line end.
std::string CsvHeading(const json::Object& row);
std::string CsvRecord(const json::Object& row);

}  // namespace tollbox::cli
