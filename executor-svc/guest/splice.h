#pragma once

#include <poll.h>

#include <string>
#include <vector>

#include "common/files/unique_fd.h"

namespace tollbox::executor::guest {

// Copies bytes both ways between two sockets, holding at most a chunk in each direction. It never
// waits. The init and the executor both link it.
class Splice {
 public:
  static constexpr size_t kWatched = 2;

  // `to_server` and `to_client` go out first. With no server, what the client says is dropped.
  Splice(UniqueFd client, UniqueFd server, std::string to_server, std::string to_client);

  // Adds kWatched entries.
  void Watch(std::vector<pollfd>& descriptors) const;
  // Moves what can be moved. Gives what is newly on its way to the client, if that is the first.
  std::string Pump();
  bool finished() const { return up_.closed && down_.closed; }

 private:
  struct Flow {
    void Read(int from);
    void Write(int to);
    bool wants_input() const { return !ended && held.empty(); }

    std::string held;
    // The source has no more, and the sink has been told so.
    bool ended = false, closed = false;
  };

  UniqueFd client_, server_;
  Flow up_, down_;
  bool answered_ = false;
};

}  // namespace tollbox::executor::guest
