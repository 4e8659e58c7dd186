#pragma once

#include <absl/time/time.h>

#include <boost/asio/io_context.hpp>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "common/telemetry/metrics.h"
#include "gateway/http/router.h"
#include "gateway/http/socket.h"
#include "gateway/overload/admission.h"

namespace tollbox::gateway::http {

template <bool IsRequest>
struct MessageParser;

// What a server's connections share. Use it in the I/O thread only.
struct ServerState {
  // A connection on which it is the client's turn.
  struct Waiting {
    ClientSocket* socket;
    // No request has begun on it, so a stop closes it.
    bool idle;
  };

  boost::asio::io_context& io;
  const Router& router;
  AdmissionController& admission;
  telemetry::Registry& metrics;
  bool stopping = false;
  // The same, for tasks to wait on.
  std::stop_source stopped;
  // The client of each request that is being passed to an upstream.
  std::multiset<std::string> relays;
  // The one that has been silent longest is first, and makes way when the server is full.
  std::list<Waiting> waiting;
};

// Reads and writes HTTP/1.1 messages on one connection, and gives up on a client that is too slow.
// Use it in the I/O thread only.
class Framing : public std::enable_shared_from_this<Framing> {
 public:
  struct Head {
    std::string method;
    std::string target;
    Headers headers;
    // Zero if it is not told in advance.
    size_t body_bytes = 0;
    // False for HTTP/1.0.
    bool takes_chunks = true;
  };

  Framing(ServerState& state, std::shared_ptr<ClientSocket> socket);
  ~Framing();

  // Begins the next request. Nothing if the client has left or sends none.
  Task<std::optional<Answer<Head>>> ReadHead();
  // Refuses a body of more than `limit` bytes, now or as it is read.
  Task<Answer<>> ExpectBody(size_t limit);
  // Gives the rest of the body, or its next piece once that has `enough` bytes. They are counted
  // against `ticket`, unless it is null.
  Task<Answer<std::string>> ReadBody(size_t enough, Ticket* ticket);
  // Gives the body's next bytes as soon as there are any, and waits minutes for those to begin.
  Task<Answer<std::string>> ReadLiveBody();
  // Whether all of the request was read, and whether another may then follow.
  bool IsRead() const;
  bool MayContinue() const;

  // Gives the next bytes after an upgrade, however long they take, or none at the end.
  Task<std::string> ReadRaw();

  // Sets the latch if the client leaves. Give it nothing before the next read.
  void WatchForHangUp(std::optional<Latch> hung_up);

  // Returns whether all of it went.
  Task<bool> Write(std::string_view bytes);
  // Closing with input unread would reset the connection, and the client might lose the refusal.
  Task<> Linger();
  void EndWriting() { socket_->EndWriting(); }
  // Ends the read and the write that are under way, and every later read.
  void Interrupt() { socket_->Interrupt(); }

 private:
  // Returns whether more came in time.
  Task<bool> Fill(absl::Time deadline, bool idle = false);
  void ReadAhead();
  // By when more must move, in a transfer that has moved `bytes` since `start`.
  absl::Time StallDeadline(absl::Time start, size_t bytes) const;

  ServerState& server_;
  const std::shared_ptr<ClientSocket> socket_;
  std::unique_ptr<MessageParser<true>> parser_;
  size_t body_limit_ = 0;
  std::string unparsed_;
  std::optional<Latch> hung_up_;
  bool watching_ = false;
};

}  // namespace tollbox::gateway::http
