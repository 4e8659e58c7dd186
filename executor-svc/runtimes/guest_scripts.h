#pragma once

#include <absl/status/statusor.h>

#include <string_view>

namespace tollbox::executor {

// The text of a .py or .js file in this folder, as the build embedded it. Internal: there is none.
absl::StatusOr<std::string_view> GuestScript(std::string_view file_name);

}  // namespace tollbox::executor
