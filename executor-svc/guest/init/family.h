#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <vector>

// A family is all the processes that one command has started. Its keeper is their ancestor whatever
// they do, since it adopts their orphans: neither setsid nor a double fork leaves it.
namespace tollbox::executor::guest {

// Makes this process the keeper of the child that `start` gives, or -1 with errno set. It writes
// the child's wait status to `report`, and exits when the family is gone.
[[noreturn]] void Keep(const std::function<pid_t()>& start, int report);

// Has a keeper pass a signal on to the group of the child that it forked.
void SignalThroughKeeper(pid_t keeper, int signal);

// Whether the init has any. Every process descends from it, even one whose keeper is gone.
bool HasChildren();

// Stops every process but the init, and gives those that were not stopped already. A parent is
// stopped before its children and continued after them, so a shell never sees a job stop.
std::vector<pid_t> SuspendAll();
void ContinueAll(const std::vector<pid_t>& suspended);

// The sandbox's live processes at one moment.
class Census {
 public:
  Census();

  // Those born since the census are missed, so repeat it until the keeper exits.
  void KillFamily(pid_t keeper) const;
  void SignalFamily(pid_t keeper, int signal) const;
  // Processes and threads.
  uint32_t CountFamily(pid_t keeper) const;
  // Those that are neither stopped nor dead, with parents first.
  std::vector<pid_t> RunningIn(pid_t keeper) const;

 private:
  struct Process {
    pid_t id, parent, group;
    uint32_t threads;
    bool running;
  };

  std::vector<Process> FamilyOf(pid_t keeper) const;

  std::vector<Process> processes_;
};

}  // namespace tollbox::executor::guest
