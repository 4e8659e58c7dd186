#pragma once

#include "libs/json/value.h"
#include "tollbox/job/v1/job.pb.h"

// The `limits` of sandbox.run, and the price class that follows from them.
namespace tollbox::operations {

inline constexpr const char* kShortClass = "sandbox.short";
inline constexpr const char* kStandardClass = "sandbox.standard";

json::Value RunLimitsSchema();

// Every limit: the one asked for, or else the greatest. REQUIRES: `asked` is null or fits the
// schema.
json::Value CompleteRunLimits(const json::Value& asked);

// Sets the job's limits and its price class. REQUIRES: as above.
void PlanRunLimits(const json::Value& asked, job::v1::Job& job);

}  // namespace tollbox::operations
