#pragma once

#include <absl/status/statusor.h>

#include <utility>

#include "common/files/unique_fd.h"

namespace tollbox::local {

// A loopback port that stays ours while its server starts, dies and starts again. The socket is
// bound but does not listen: the kernel gives the number to nobody else, and a server that sets
// SO_REUSEADDR can still listen on it.
class Port {
 public:
  // Zero takes any free port. FailedPrecondition: something listens there already.
  static absl::StatusOr<Port> Reserve(int number = 0);

  int number() const { return number_; }

 private:
  Port(int number, UniqueFd socket) : number_(number), socket_(std::move(socket)) {}

  int number_;
  UniqueFd socket_;
};

}  // namespace tollbox::local
