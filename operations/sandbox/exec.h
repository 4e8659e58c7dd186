#pragma once

#include "operations/operation.h"

namespace tollbox::operations {

// One bash command in a fresh sandbox.
Operation Exec();

}  // namespace tollbox::operations
