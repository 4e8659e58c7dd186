#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <google/protobuf/message.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "common/async/task.h"
#include "common/rpc/peer.h"
#include "common/telemetry/metrics.h"

namespace tollbox::rpc {

using Metadata = std::vector<std::pair<std::string, std::string>>;

// What a handler may know of its call, beyond the request.
struct Context {
  Metadata metadata;
  // Such as "ipv4:127.0.0.1:4000".
  std::string peer;
  // Stops when the client cancels or goes away. The handler still runs to its end.
  std::stop_token cancelled;
  // Sent with the reply, or with the error.
  Metadata reply_metadata;
  // Whatever Options::admit wants kept until the reply has left.
  std::shared_ptr<void> admission;
};

// Sends a message of a streamed reply, or takes one of a streamed request.
using Send = std::function<Task<bool>(const google::protobuf::Message&)>;
using Receive = std::function<Task<bool>(google::protobuf::Message&)>;
// Waits that long for a call's first message, and gives its size.
using AwaitRequest = std::function<Task<absl::StatusOr<size_t>>(absl::Duration timeout)>;

template <typename Request>
struct Reader {
  // One at a time. Gives false at the end, and once the client has gone. The client waits while
  // nothing is read.
  Task<bool> Read(Request& message) const { return receive(message); }

  Receive receive;
};

template <typename Response>
struct Writer {
  // One at a time. Waits while the client has no room, and gives false once it has gone. Reply
  // metadata goes with the first.
  Task<bool> Write(const Response& message) const { return send(message); }

  Send send;
};

// A gRPC server with health checking, reflection and metrics. A handler is a coroutine,
//
//   Task<absl::StatusOr<GetThingResponse>> GetThing(GetThingRequest request);
//
// with an optional second parameter, `Context&`. Its request's type says which method it serves.
// One that streams its reply, and one that streams its request, are
//
//   Task<absl::Status> Watch(WatchRequest request, Writer<WatchResponse> out, Context& context);
//   Task<absl::StatusOr<PutResponse>> Put(PutRequest first, Reader<PutRequest> rest);
class Server {
 public:
  struct Options {
    // Null for plain text.
    std::shared_ptr<tls::Identity> identity;
    // The services that it is for. Under mutual TLS, no other may call.
    std::vector<std::string> callers;
    size_t max_request_bytes = kMaxMessageBytes;
    // If set, the most that a client may send ahead on one stream. Otherwise that grows with the
    // speed of the link, to many megabytes.
    int stream_window_bytes = 0;
    // Only a server that is open to strangers has these. `accept` sees each TCP connection, in one
    // thread, and `admit` each call before its request is read. Both may refuse. To let a call in,
    // `admit` awaits its request.
    std::function<bool(int socket, const std::string& address)> accept;
    std::function<Task<absl::Status>(Context&, AwaitRequest)> admit;
  };

  explicit Server(telemetry::Registry& metrics);
  // Stops, if Stop was not called.
  ~Server();

  // Adds handlers of `service`, which must outlive Stop.
  template <typename Service, typename... Handlers>
  void Handle(Service& service, Handlers... handlers) {
    (Bind(service, handlers), ...);
  }

  // Opens these methods, which must be bound already, to `callers` in place of the server's own.
  void Restrict(std::initializer_list<std::string_view> methods,
                const std::vector<std::string>& callers);

  // Listens on "unix:PATH" or "host:port". Every method of a bound service must have its handler.
  absl::Status Start(const std::string& address, Options options);
  absl::Status Start(const std::string& address);
  // What the health check answers, for all but the service "liveness". It starts as true.
  void SetServing(bool serving);
  // Refuses new calls, cancels those still open after `grace`, and waits for their handlers.
  void Stop(absl::Duration grace);

  using Message = google::protobuf::Message;
  struct Method {
    const Message* request;
    const Message* response;
    std::function<Task<absl::Status>(Message& request, Message& response, Context&)> handler;
    // In place of `handler`, if the request or the reply is streamed.
    std::function<Task<absl::Status>(Message& first, Receive, Send, Context&)> streamer = nullptr;
  };

 private:
  template <typename Service, typename Response, typename Request, typename... MaybeContext>
  void Bind(Service& service,
            Task<absl::StatusOr<Response>> (Service::*handler)(Request, MaybeContext...)) {
    Add({&Request::default_instance(), &Response::default_instance(),
         [&service, handler](Message& request, Message& response, Context& context) {
           return Store((service.*handler)(std::move(static_cast<Request&>(request)),
                                           static_cast<MaybeContext>(context)...),
                        static_cast<Response&>(response));
         }});
  }

  template <typename Service, typename Response, typename Request>
  void Bind(Service& service,
            Task<absl::Status> (Service::*handler)(Request, Writer<Response>, Context&)) {
    Add({&Request::default_instance(), &Response::default_instance(), nullptr,
         [&service, handler](Message& request, const Receive&, Send send, Context& context) {
           return (service.*handler)(std::move(static_cast<Request&>(request)), {std::move(send)},
                                     context);
         }});
  }

  template <typename Service, typename Response, typename Request>
  void Bind(Service& service,
            Task<absl::StatusOr<Response>> (Service::*handler)(Request, Reader<Request>)) {
    Add({&Request::default_instance(), &Response::default_instance(), nullptr,
         [&service, handler](Message& first, Receive receive, Send send, Context&) {
           return Reply(
               (service.*handler)(std::move(static_cast<Request&>(first)), {std::move(receive)}),
               std::move(send));
         }});
  }

  template <typename Response>
  static Task<absl::Status> Reply(Task<absl::StatusOr<Response>> task, Send send) {
    CO_ASSIGN_OR_RETURN(const Response response, co_await task);
    co_await send(response);
    co_return absl::OkStatus();
  }

  template <typename Response>
  static Task<absl::Status> Store(Task<absl::StatusOr<Response>> task, Response& response) {
    CO_ASSIGN_OR_RETURN(response, co_await task);
    co_return absl::OkStatus();
  }

  void Add(Method method);

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tollbox::rpc
