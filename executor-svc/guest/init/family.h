#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

// A family is all the processes that one command has started. Its keeper is their ancestor whatever
// they do, since it adopts their orphans: neither setsid nor a double fork leaves it.
namespace tollbox::executor::guest {

// Forks, and returns in the child. This process becomes the keeper: it writes the child's wait
// status to `report`, and exits when the family is gone.
void ForkUnderKeeper(int report);

// The sandbox's live processes at one moment.
class Census {
 public:
  Census();

  // Those born since the census are missed, so repeat it until the keeper exits.
  void KillFamily(pid_t keeper) const;
  // Processes and threads.
  uint32_t CountFamily(pid_t keeper) const;

 private:
  struct Process {
    pid_t id, parent, group;
    uint32_t threads;
  };

  std::vector<Process> FamilyOf(pid_t keeper) const;

  std::vector<Process> processes_;
};

}  // namespace tollbox::executor::guest
