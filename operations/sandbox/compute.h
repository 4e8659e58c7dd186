#pragma once

#include "operations/operation.h"

namespace tollbox::operations {

// A few seconds of filtered Python, which turns `input_data` into `result`.
Operation Compute();

}  // namespace tollbox::operations
