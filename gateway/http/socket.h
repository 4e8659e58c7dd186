#pragma once

#include <absl/time/time.h>

#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <coroutine>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "common/async/task.h"
#include "common/tls/identity.h"

struct ssl_st;
struct ssl_ctx_st;

// Use these in the I/O thread only.
namespace tollbox::gateway::http {

using Error = boost::system::error_code;

// Awaits an operation: `start` is given the completion handler. Use it in the I/O thread only.
template <typename Start>
class Completion {
 public:
  explicit Completion(Start start) : start_(std::move(start)) {}
  bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> task) {
    start_([this, task](Error error, size_t = 0) {
      error_ = error;
      task.resume();
    });
  }
  Error await_resume() const { return error_; }

 private:
  Start start_;
  Error error_;
};

// Goes on in the I/O thread.
struct ReturnTo {
  bool await_ready() const { return io.get_executor().running_in_this_thread(); }
  void await_suspend(std::coroutine_handle<> task) const { boost::asio::dispatch(io, task); }
  void await_resume() const {}

  boost::asio::io_context& io;
};

// OpenSSL's settings for whatever certificate an identity holds now.
class TlsContext {
 public:
  explicit TlsContext(std::shared_ptr<tls::Identity> identity) : identity_(std::move(identity)) {}

  // Null only if OpenSSL has refused every certificate so far.
  ssl_ctx_st* Current();

 private:
  std::shared_ptr<tls::Identity> identity_;
  std::shared_ptr<const tls::Material> material_;
  std::shared_ptr<ssl_ctx_st> context_;
};

// A client's socket, with or without TLS. The handshake is part of the first read. One task
// may read while another writes.
class ClientSocket : public std::enable_shared_from_this<ClientSocket> {
 public:
  ClientSocket(boost::asio::ip::tcp::socket socket, TlsContext* tls);

  // These give how many bytes moved, or 0 if the client left, was too slow or was interrupted.
  Task<size_t> Read(std::span<char> room, absl::Time deadline);
  Task<size_t> Write(std::string_view bytes, absl::Time deadline);
  bool timed_out() const { return reading_.timed_out; }

  // Nothing if no byte is there yet, and 0 at the end.
  std::optional<size_t> TryRead(std::span<char> room);
  void OnceReadable(std::function<void()> callback);

  // Ends the waits that are under way, and every later read.
  void Interrupt();
  void EndWriting();
  void Close();

 private:
  using Wait = boost::asio::ip::tcp::socket::wait_type;

  // Reading or writing, each of which waits by itself.
  struct Direction {
    Direction(boost::asio::ip::tcp::socket& socket, Wait wait)
        : timer(socket.get_executor()), usual(wait) {}

    boost::asio::steady_timer timer;
    const Wait usual;
    // What the last try was short of. TLS may need to write in order to read.
    Wait wanted = usual;
    boost::asio::cancellation_signal cancel;
    bool timed_out = false;
  };

  std::optional<size_t> TryWrite(std::string_view bytes);
  std::optional<size_t> Interpret(ssize_t result, Direction& direction);
  // Returns whether the socket became ready in time.
  Task<bool> Await(Direction& direction, absl::Time deadline);

  boost::asio::ip::tcp::socket socket_;
  Direction reading_{socket_, Wait::wait_read};
  Direction writing_{socket_, Wait::wait_write};
  const bool secure_;
  std::shared_ptr<ssl_st> ssl_;
  bool interrupted_ = false;
};

}  // namespace tollbox::gateway::http
