#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "gateway/services/services.h"
#include "tollbox/executor/v1/executor.pb.h"

namespace tollbox::gateway {

// What can be told of a job before anyone is asked to pay for it.
struct Outlook {
  // Why it cannot run: kInvalid if it never will as it is written.
  std::optional<Problem> obstacle;
  // It will have network, so its effects may show before its reply does.
  bool network = false;
};

// Refuses a key with `network: off`, which "can ..." for that reason.
Problem NoNetwork(std::string_view consequence);

// What the executor has on offer, remembered for a moment. Thread-safe.
class Sandboxes {
 public:
  using Description = std::shared_ptr<const executor::v1::DescribeSandboxesResponse>;

  explicit Sandboxes(const Service& executor) : executor_(executor) {}

  Task<Answer<Description>> Describe(job::v1::Caller caller) const;
  Task<Outlook> OutlookFor(const job::v1::Caller& caller, const job::v1::Job& job) const;
  // Refuses a job in a session whose image is known to lack what the job needs.
  Task<std::optional<Problem>> CheckInImage(const job::v1::Caller& caller, const job::v1::Job& job,
                                            std::string image) const;

 private:
  struct Remembered {
    Description description;
    absl::Time until;
  };

  // Whether the caller's jobs can reach the page that the browser opens first.
  Task<std::optional<Problem>> CheckPage(const job::v1::Caller& caller,
                                         const job::v1::Job& job) const;
  Description Recall(const std::string& key_id) const;
  void Remember(const std::string& key_id, Description description) const;

  const Service& executor_;
  mutable absl::Mutex mutex_;
  // By the id of the caller's key, since a grant may have a network of its own.
  mutable std::map<std::string, Remembered> remembered_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::gateway
