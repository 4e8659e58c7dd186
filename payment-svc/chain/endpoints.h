#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"

namespace tollbox::payment {

// JSON-RPC over URLs that serve one chain. Calls block, and are thread-safe.
//
// A request whose reply is lost, throttled or from a node that lacks the block goes to the next
// URL, and round again after a pause, for up to twice the timeout. So it must be safe to repeat.
class Endpoints {
 public:
  Endpoints(std::vector<std::string> urls, absl::Duration timeout)
      : urls_(std::move(urls)), timeout_(timeout) {}

  //   Aborted             the contract reverted; the message is the node's
  //   FailedPrecondition  a node understood the request, and refused it
  //   Unavailable         no node answered
  absl::StatusOr<json::Value> Call(std::string_view method, const json::Array& parameters) const;

  // Asks each URL once, and gives the answers that came.
  std::vector<json::Value> Poll(std::string_view method) const;

  // For a node that answers, but may have stopped following the chain.
  void PreferNext() const { preferred_ = (preferred_ + 1) % urls_.size(); }
  size_t size() const { return urls_.size(); }

 private:
  absl::StatusOr<json::Value> Post(size_t index, std::string_view method,
                                   const json::Array& parameters) const;
  absl::StatusOr<json::Value> TryEach(std::string_view method, const json::Array& parameters) const;

  const std::vector<std::string> urls_;
  const absl::Duration timeout_;
  // The one that answered last.
  mutable std::atomic<size_t> preferred_ = 0;
};

}  // namespace tollbox::payment
