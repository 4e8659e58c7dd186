#pragma once

#include <random>
#include <span>
#include <string>
#include <string_view>

#include "common/testing/support.h"
#include "libs/json/json.h"

namespace tollbox::executor::tools {

// Takes a dry run through its operation and a toolbox, as a request goes. Gives the output, as it
// is if it is text and otherwise as JSON; or "failed: " or "refused: " and the reason.
std::string Answer(std::string_view tool, const json::Object& arguments);
std::string Answer(std::string_view tool, std::string_view arguments_json);

MATCHER_P(Failed, reason, "") {
  return arg.starts_with("failed: ") && absl::StrContains(arg, reason);
}
MATCHER_P(Refused, reason, "") {
  return arg.starts_with("refused: ") && absl::StrContains(arg, reason);
}

std::string Repeat(std::string_view text, size_t times);
// Up to `most` of the pieces, joined at random.
std::string Jumble(std::mt19937& random, std::span<const std::string_view> pieces, size_t most);

}  // namespace tollbox::executor::tools
