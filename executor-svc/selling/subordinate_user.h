#pragma once

#include <absl/status/status.h>
#include <sys/types.h>

#include <optional>
#include <string_view>

namespace tollbox::executor {

// Lets an executor that is not root give its sandboxes a user of their own. It becomes root of a
// new user namespace, in which `sandbox_uid` stands for one of its ids in /etc/subuid and
// /etc/subgid. On the host it stays who it was.
// FailedPrecondition: names the cause and the cure, and the process must exit.
// REQUIRES: no other thread exists.
absl::Status TakeSubordinateUser(uid_t sandbox_uid);

// An id that such a file gives the user with that name or number.
std::optional<uid_t> FindSubordinateId(std::string_view file, std::string_view name, uid_t uid);

}  // namespace tollbox::executor
