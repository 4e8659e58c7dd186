#include "executor-svc/runtimes/guest_scripts.h"

#include <absl/strings/str_cat.h>

#include <utility>

namespace tollbox::executor {

absl::StatusOr<std::string_view> GuestScript(std::string_view file_name) {
  static constexpr std::pair<std::string_view, std::string_view> kScripts[] = {
#include "executor-svc/guest_scripts.inc"
  };
  for (const auto& [name, text] : kScripts) {
    if (name == file_name) return text;
  }
  return absl::InternalError(absl::StrCat("the build has no guest script ", file_name));
}

}  // namespace tollbox::executor
