#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "executor-svc/launchers/launcher.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

// Has python_route.py compile and filter the code, and blocks for its verdict. Gives an outcome if
// the code is rejected. Otherwise the script waits for its input, and none of the code has run: so
// the code has no say in the verdict. `id` is what StartRuntime gave. An error is our fault.
absl::StatusOr<std::optional<job::v1::Outcome>> CheckPythonCode(Sandbox& sandbox, uint32_t id,
                                                                std::string_view code);

}  // namespace tollbox::executor
