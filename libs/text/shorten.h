#pragma once

#include <string>
#include <string_view>

namespace tollbox::text {

// The text, or `shown` bytes of its start and of its end, with a line between that says how much is
// missing. Cuts fall between characters. REQUIRES: it is valid UTF-8.
std::string Shorten(std::string_view text, size_t shown);

}  // namespace tollbox::text
