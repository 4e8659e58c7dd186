#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace tollbox::executor {

// Runs scripts/provide-image, whose command line is `argv`, and gives the image's folder. Blocks
// until that ends or `stop`, and meanwhile tells `report` what it is doing, in words fit for
// anyone. An error holds the end of what it printed, which is only for the operator.
absl::StatusOr<std::filesystem::path> BuildImage(std::vector<std::string> argv,
                                                 const std::stop_token& stop,
                                                 absl::FunctionRef<void(std::string_view)> report);

}  // namespace tollbox::executor
