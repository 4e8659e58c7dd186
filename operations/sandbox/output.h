#pragma once

#include <string>
#include <string_view>

#include "libs/json/value.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::operations {

// A stream as valid UTF-8. If we cut it, the cut falls between characters.
std::string StreamText(std::string_view bytes, bool truncated);

// Such as "wall_time", or null if no limit stopped the job.
json::Value LimitName(job::v1::Limit limit);

}  // namespace tollbox::operations
