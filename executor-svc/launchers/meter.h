#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <poll.h>

#include <cstdint>
#include <vector>

namespace tollbox::executor {

struct Resources {
  int64_t memory_bytes = 0;
  // Processes and threads.
  int64_t tasks = 0;
  // When the cores are contended, it gets a fifth of what another sandbox does.
  bool yields = false;
};

// What a sandbox has used since its launch. No field ever goes down.
struct Usage {
  absl::Duration cpu_time;
  // How often each limit was met.
  int64_t memory_events = 0;
  int64_t task_events = 0;
  // Whether the kernel kills what goes past the memory limit. If not, the reader must.
  bool memory_enforced = true;
  // Whether a limit could now be met with no alarm, so that the reader must look again soon.
  bool must_sample = false;
};

// Measures a sandbox from outside, with no help from its init.
class Meter {
 public:
  virtual ~Meter() = default;
  // DataLoss, from then on: the kernel killed one of its processes because something else had used
  // up the memory. That is our fault, so the job must have no outcome.
  virtual absl::StatusOr<Usage> Measure() = 0;
  // One of these becomes ready when a limit is met, until the next Measure.
  virtual std::vector<pollfd> Alarms() const { return {}; }
  // Removes what it made on the host, and returns whether that worked. It cannot measure after.
  virtual bool Remove() { return true; }
};

}  // namespace tollbox::executor
