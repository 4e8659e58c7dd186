#pragma once

#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <coroutine>

// Lets a Task wait for Asio.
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

}  // namespace tollbox::gateway::http
