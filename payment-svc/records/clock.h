#pragma once

#include <absl/time/time.h>

#include <functional>

namespace tollbox::payment {

using Clock = std::function<absl::Time()>;

}  // namespace tollbox::payment
