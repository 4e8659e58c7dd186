#pragma once

#include <string_view>

#include "libs/json/value.h"

namespace tollbox::json {

// The line of `text`, from 1, on which `part` starts; for a member, the line of its name.
// `root` is what Parse made of `text`, and `part` is found in it by address. 0 if it is not there.
int LineOf(std::string_view text, const Value& root, const Value& part);

}  // namespace tollbox::json
