#pragma once

#include <string>
#include <string_view>

#include "libs/json/value.h"

// A model reads all that it is given, and has little room.
namespace tollbox::gateway::mcp {

// How much of a long text's start is shown, and of its end.
inline constexpr size_t kShownBytes = 8 << 10;

// The text, or its start and end with a line between that says how much is missing.
// Cuts fall between characters. REQUIRES: it is valid UTF-8.
std::string ShortenText(std::string_view text);

// The same for each long member of an object, at any depth. A long list becomes shortened text, and
// long base64, of which a part is useless, becomes null. If any changed, a new member `cut` gives
// the whole size of each, by its path.
json::Value Shorten(const json::Value& object);

}  // namespace tollbox::gateway::mcp
