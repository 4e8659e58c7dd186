#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string_view>

#include "executor-svc/tools/time/zone.h"

// Times written as text. `zone` applies where the text names none.
namespace tollbox::executor::tools::time {

// Takes any common layout that has just one reading.
absl::StatusOr<absl::Time> ReadAnyLayout(std::string_view text, const Zone& zone);

// `format` has strftime's conversions, or if it has no "%", tokens such as DD/MM/YYYY.
absl::StatusOr<absl::Time> ReadLayout(std::string_view text, std::string_view format,
                                      const Zone& zone);

}  // namespace tollbox::executor::tools::time
