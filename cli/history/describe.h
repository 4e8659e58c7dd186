#pragma once

#include <string>
#include <string_view>

#include "libs/json/value.h"
#include "tollbox/history/v1/history.pb.h"

// Jobs, for programs and for people.
namespace tollbox::cli {

// Always the same members in the same order, none of them nested. What is absent is null.
json::Object JobFields(const history::v1::JobSummary& job);

// Those, and the log's entries, the request and the reply.
json::Value StoryFields(const history::v1::GetStoryResponse& story);
// `story` is what StoryFields gave.
std::string TellStory(const json::Value& story);

// A value on one line, so that a label cannot pass for another row. "-" for null.
std::string Cell(const json::Value& value);

}  // namespace tollbox::cli
