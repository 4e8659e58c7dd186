#pragma once

#include <string_view>

namespace tollbox::executor::bubblewrap {

// What an operator can do about an error that bubblewrap printed. Empty if we do not know.
std::string_view CureFor(std::string_view complaint);

}  // namespace tollbox::executor::bubblewrap
