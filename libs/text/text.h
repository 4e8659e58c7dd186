#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tollbox::text {

bool IsValidUtf8(std::string_view bytes);

// Replaces each ill-formed sequence with U+FFFD.
std::string ToValidUtf8(std::string_view bytes);

// Drops a character that a cut at the end left incomplete.
std::string_view DropCutCharacter(std::string_view bytes);

// A stranger's text, made valid, shortened and put in quotes, to stand in an error message.
std::string Quote(std::string_view bytes);

// The candidate that `word` most likely misspells, if any is close.
std::optional<std::string> Closest(std::string_view word, std::span<const std::string> candidates);

}  // namespace tollbox::text
