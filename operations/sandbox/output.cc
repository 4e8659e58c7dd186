#include "operations/sandbox/output.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "libs/text/text.h"

namespace tollbox::operations {

std::string StreamText(std::string_view bytes, bool truncated) {
  return text::ToValidUtf8(truncated ? text::DropCutCharacter(bytes) : bytes);
}

json::Value LimitName(job::v1::Limit limit) {
  if (limit == job::v1::LIMIT_UNSPECIFIED) return nullptr;
  return absl::AsciiStrToLower(absl::StripPrefix(job::v1::Limit_Name(limit), "LIMIT_"));
}

}  // namespace tollbox::operations
