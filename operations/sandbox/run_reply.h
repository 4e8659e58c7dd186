#pragma once

#include "operations/operation.h"

// The reply of sandbox.run.
namespace tollbox::operations {

// The output, and the evidence of where it was made.
json::Value RenderRun(const Call& call, const job::v1::Job& job, const job::v1::Outcome& outcome);

// `state` and `receipt`, which are not known until the stored result has been paid for.
json::Object EncloseRun(const Call& call, const Sale& sale);

}  // namespace tollbox::operations
