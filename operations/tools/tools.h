#pragma once

#include "operations/operation.h"

// The tools' entries. They refuse a call that is malformed; whether its text, pattern or
// expression makes sense is for the tool to find out, and is the answer that the caller pays for.
namespace tollbox::operations {

Operation HttpGet();
Operation JsonParse();
Operation SchemaValidate();
Operation MathCompute();
Operation StringTransform();
Operation DataFilter();
Operation MockApiCall();
Operation HashGenerate();
Operation TimestampParse();
Operation RegexMatch();

}  // namespace tollbox::operations
