#pragma once

#include "operations/operation.h"

// The tools' entries, one file each.
namespace tollbox::operations {

Operation HashGenerate();

}  // namespace tollbox::operations
