#pragma once

#include "libs/json/value.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::operations {

// Sets those of `limits`, `timeout_ms`, `cwd` and `image` that `schema` has to what the job's
// sandbox will get. Any other job's arguments come back as they are.
json::Value AsRun(const json::Value& schema, json::Value arguments, const job::v1::Job& job);

// The command that has a shell run these words.
std::string ShellLine(const json::Array& words);

}  // namespace tollbox::operations
