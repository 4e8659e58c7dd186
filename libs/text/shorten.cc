#include "libs/text/shorten.h"

#include <absl/strings/str_cat.h>

#include "libs/text/text.h"

namespace tollbox::text {

std::string Shorten(std::string_view text, size_t shown) {
  if (text.size() <= 2 * shown) return std::string(text);
  const std::string_view start = DropCutCharacter(text.substr(0, shown));
  std::string_view end = text.substr(text.size() - shown);
  while (!end.empty() && (end.front() & 0xC0) == 0x80) end.remove_prefix(1);
  return absl::StrCat(start, "\n[... ", text.size() - start.size() - end.size(), " of ",
                      text.size(), " bytes cut ...]\n", end);
}

}  // namespace tollbox::text
