#pragma once

#include <string>

namespace tollbox::executor::guest {

// How each of WatchFolder's records starts. A path from the folder follows, and then a NUL.
enum class Change : char {
  // The first record. All that changes from now on is reported.
  kWatching = 'S',
  kCreate = 'C',
  kWrite = 'W',
  kRemove = 'D',
  kRename = 'R',
  kChmod = 'A',
};

// Writes a record to standard output for each change in the folder, until that is gone or changes
// come faster than they are read. Exits with an errno.
int WatchFolder(const std::string& folder, bool recursive);

}  // namespace tollbox::executor::guest
