#include "gateway/ports/port_proxy.h"

#include <absl/strings/ascii.h>

#include "gateway/overload/admission.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::gateway {
namespace {

using sandbox::v1::ConnectPortRequest;
using sandbox::v1::ConnectPortResponse;
using sandbox::v1::SendToPortRequest;
using sandbox::v1::SendToPortResponse;

// Longer than the executor waits for a server to take a piece.
constexpr absl::Duration kPortSendTimeout = absl::Seconds(90);

// One connection to a port, which is a call to the executor for each direction.
class PortConnection final : public http::Upstream {
 public:
  PortConnection(const SessionClient& sessions, Session session, std::stop_token stop)
      : sessions_(sessions),
        session_(std::move(session)),
        executor_(sessions.ExecutorOf(session_).client()),
        stop_(std::move(stop)) {}

  Task<Answer<>> Open(ConnectPortRequest request) {
    *request.mutable_sandbox() = NameOf(session_);
    // The relay decides how long a server may be silent.
    receiving_ = co_await executor_.Open<ConnectPortResponse>(request, absl::InfiniteDuration());
    receiving_->EndWrites();
    const Answer<ConnectPortResponse> first = co_await Receive();
    co_return first.transform([&](const auto& named) { id_ = named.connection(); });
  }

  Task<Answer<std::string>> Read() override {
    Answer<ConnectPortResponse> message = co_await Receive();
    CO_RETURN_IF_REFUSED(message);
    co_return std::move(*message->mutable_content());
  }

  Task<Answer<>> Write(std::string bytes, bool last) override {
    if (sending_ended_) co_return {};
    SendToPortRequest message;
    message.set_content(std::move(bytes));
    const bool is_first = !sending_;
    if (is_first) {
      *message.mutable_sandbox() = NameOf(session_);
      message.set_connection(id_);
      sending_ = co_await executor_.Open<SendToPortResponse>(message, kPortSendTimeout);
    }
    const std::stop_callback cancel(stop_, [this] { sending_->Cancel(); });
    const bool is_open = is_first || co_await sending_->Write(message);
    if (is_open && !last) co_return {};

    sending_ended_ = true;
    sending_->EndWrites();
    SendToPortResponse response;
    co_await sending_->Read(response);
    const absl::Status status = co_await sending_->Finish();
    if (status.ok() || absl::IsNotFound(status)) co_return {};
    co_return co_await Refusal(status);
  }

 private:
  // Gives an empty message at the end.
  Task<Answer<ConnectPortResponse>> Receive() {
    const std::stop_callback cancel(stop_, [this] { receiving_->Cancel(); });
    ConnectPortResponse message;
    if (co_await receiving_->Read(message)) co_return message;
    const absl::Status status = co_await receiving_->Finish();
    if (status.ok()) co_return ConnectPortResponse();
    co_return co_await Refusal(status);
  }

  Task<std::unexpected<Problem>> Refusal(absl::Status status) const {
    if (stop_.stop_requested()) {
      co_return Refuse(ProblemKind::kUnavailable, "unavailable",
                       "The gateway is stopping, or the server was silent too long. Try again.");
    }
    if (absl::IsNotFound(status)) co_return http::PortUnreachable(status.message());
    // A copy, since both directions may fail at once.
    Session session = session_;
    co_return std::unexpected(co_await sessions_.Explain(session, ConnectPortRequest(), status));
  }

  const SessionClient& sessions_;
  const Session session_;
  const rpc::Client executor_;
  const std::stop_token stop_;
  uint32_t id_ = 0;
  std::optional<rpc::Stream> receiving_;
  std::optional<rpc::Stream> sending_;
  bool sending_ended_ = false;
};

Task<Answer<std::unique_ptr<http::Upstream>>> OpenConnection(const SessionClient& sessions,
                                                             const Session& session,
                                                             ConnectPortRequest request,
                                                             std::stop_token stop) {
  auto connection = std::make_unique<PortConnection>(sessions, session, std::move(stop));
  CO_RETURN_IF_REFUSED(co_await connection->Open(std::move(request)));
  co_return connection;
}

}  // namespace

bool PortProxy::Serves(std::string_view host) const {
  return PortLabel(settings_, public_url_, host).has_value();
}

Task<Answer<std::unique_ptr<http::Upstream>>> PortProxy::Connect(const Origin& origin,
                                                                 std::stop_token stop) const {
  const std::string_view host = FindHeader(origin.headers, "host");
  const auto found = co_await Find(PortLabel(settings_, public_url_, host).value_or(""));
  CO_RETURN_IF_REFUSED(found);
  co_return co_await Dial(origin, found->session(), found->port(), found->job_id(),
                          std::move(stop));
}

Task<Answer<std::unique_ptr<http::Upstream>>> PortProxy::Dial(const Origin& origin, Session session,
                                                              int port, std::string job_id,
                                                              std::stop_token stop) const {
  ConnectPortRequest request;
  request.set_port(port);
  request.set_job_id(std::move(job_id));
  request.set_max_bytes(settings_.max_bytes);
  auto connection = co_await sessions_.Use(
      session, [&] { return OpenConnection(sessions_, session, request, stop); });
  if (connection) origin.ticket->NoteSessionTraffic();
  co_return connection;
}

Task<Answer<session::v1::FindPortResponse>> PortProxy::Find(std::string label) const {
  if (std::ranges::all_of(label, absl::ascii_isgraph)) {
    session::v1::FindPortRequest request;
    request.set_name(std::move(label));
    auto found = co_await sessions_.services().iam.Ask<session::v1::FindPortResponse>(request);
    if (!found || found->has_session()) co_return found;
  }
  co_return Refuse(ProblemKind::kNotFound, "not_found",
                   "No open port has this name. Open it with POST /sessions/{id}/ports. For a "
                   "host from E2B's getHost, send the header E2B-Traffic-Access-Token.");
}

}  // namespace tollbox::gateway
