#pragma once

#include "operations/operation.h"

// The one list of tools, in the order that callers see. The catalog and the executor both expand
// it.
//
// Each has an entry in this folder, `Operation Name()`. That refuses a call which is malformed;
// whether its text, pattern or expression makes sense is for the tool to find out, and is the
// answer that the caller pays for. A PURE one also has a function of the same name in
// executor-svc/tools, without which the executor does not link. An OTHER one is run in some other
// way.
#define TOLLBOX_TOOLS(PURE, OTHER) \
  OTHER(HttpGet)                   \
  PURE(JsonParse)                  \
  OTHER(SchemaValidate)            \
  PURE(MathCompute)                \
  PURE(StringTransform)            \
  PURE(DataFilter)                 \
  PURE(MockApiCall)                \
  PURE(HashGenerate)               \
  PURE(TimestampParse)             \
  PURE(RegexMatch)

namespace tollbox::operations {

#define TOLLBOX_DECLARE(Name) Operation Name();
TOLLBOX_TOOLS(TOLLBOX_DECLARE, TOLLBOX_DECLARE)
#undef TOLLBOX_DECLARE

}  // namespace tollbox::operations
