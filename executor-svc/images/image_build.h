#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "executor-svc/images/image.h"

namespace tollbox::executor {

struct BuiltImage {
  Image image;
  std::filesystem::path lock;
};

// Runs scripts/provide-image, whose command line is `argv`, and blocks until it ends or `stop`.
// An error holds the end of what it printed.
absl::StatusOr<BuiltImage> BuildImage(std::vector<std::string> argv, const std::stop_token& stop);

}  // namespace tollbox::executor
