#pragma once

namespace tollbox::executor::guest {

// Executes a program as root of new user and mount namespaces, where the mounts that it inherits
// are locked. A rootless runsc would do the same by starting itself once more, which costs as much
// as an eighth of its boot. Returns only after an error, with an exit code.
int ExecuteEnclosed(char** argv);

}  // namespace tollbox::executor::guest
