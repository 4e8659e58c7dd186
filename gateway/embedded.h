#pragma once

#include <optional>
#include <string_view>

namespace tollbox::gateway {

// A file that was built into the program, by its path under gateway/, such as "web/index.html".
std::optional<std::string_view> Embedded(std::string_view path);

}  // namespace tollbox::gateway
