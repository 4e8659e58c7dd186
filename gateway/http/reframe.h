#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/request/request.h"
#include "operations/problem.h"

// What a relay writes, each way. Both ends are strangers, so each message is parsed and written
// anew, and neither end's word on where a message stops reaches the other.
namespace tollbox::gateway::http {

template <bool IsRequest>
struct MessageParser;

bool AsksForWebSocket(const Headers& headers);

// The head that asks an upstream for one response. `origin` has the client's headers and address.
// Without `body_bytes` the body is sent in chunks.
std::string RelayedHead(std::string_view method, std::string_view target, const Origin& origin,
                        std::optional<size_t> body_bytes, bool websocket);

// One chunk of a body, and after the `last` the body's end.
std::string AsChunk(std::string_view piece, bool last);

// Turns the bytes of an upstream's response into those for the client, in bounded memory.
class ResponseReframer {
 public:
  // What the client asked for.
  struct Options {
    bool head_only = false;
    bool websocket = false;
    // False for HTTP/1.0.
    bool takes_chunks = true;
  };

  explicit ResponseReframer(Options options);
  ~ResponseReframer();

  // Takes the next bytes, or none for their end, and gives what can be sent now. `may_continue` is
  // whether the client's connection could take another request. Refuses with 502.
  // REQUIRES: it is not done, and has not refused.
  Answer<std::string> Take(std::string_view bytes, bool may_continue);

  bool done() const { return phase_ == Phase::kDone; }
  // It has passed on a 101, and what follows passes unchanged.
  bool tunneling() const { return phase_ == Phase::kTunnel; }
  // What its head told the client.
  bool keeps_alive() const { return keeps_alive_; }

 private:
  enum class Phase { kHead, kBody, kTunnel, kDone };

  void StartMessage();
  // Gives nothing while the head is not whole.
  Answer<std::string> TakeHead(bool may_continue);
  std::string WriteHead(bool may_continue);
  Answer<std::string> TakeBody(bool at_end);

  const Options options_;
  std::unique_ptr<MessageParser<false>> parser_;
  std::string unparsed_;
  Phase phase_ = Phase::kHead;
  bool chunked_ = false;
  bool keeps_alive_ = false;
};

}  // namespace tollbox::gateway::http
