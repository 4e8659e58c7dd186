#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "operations/problem.h"

// What the gateway and the executor must agree on about sandbox images.
namespace tollbox::operations {

// Whether an image has what the command's operation needs, such as "node" or "IPython". The parts
// are those that scripts/lib/image.sh looks for.
// InvalidArgument, in words for the caller: it lacks one.
absl::Status CheckImageParts(std::string_view image, const std::vector<std::string>& parts,
                             const job::v1::Command& command);

// The executor's errors for an image that is not ready. Both are fit to show the caller.
absl::Status ImageBuilding(std::string_view image, std::string_view progress);
absl::Status ImageFailed(std::string_view image);
// The refusal for either of those, and nothing for any other error.
std::optional<Problem> ImageProblem(const absl::Status& error);

}  // namespace tollbox::operations
