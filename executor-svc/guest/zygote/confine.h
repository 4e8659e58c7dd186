#pragma once

#include <span>
#include <string>
#include <string_view>

#include "common/files/unique_fd.h"

namespace tollbox::executor::guest {

// Turns a child of the zygote into what the namespaces launcher gives an init: its cgroups, the
// other five namespaces, its own folders, no capability, and the filter.
// Returns null, or with errno set, a literal that says what could not be done.
// REQUIRES: it is the first process of new user and pid namespaces.
const char* Confine(std::span<const UniqueFd> cgroups, const std::string& disk_bytes,
                    std::string_view filter);

}  // namespace tollbox::executor::guest
