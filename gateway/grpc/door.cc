#include "gateway/grpc/door.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include <map>

#include "gateway/request/credentials.h"

namespace tollbox::gateway {
namespace {

constexpr size_t kMaxRequestBytes = 2 << 20;

absl::StatusCode CodeFor(const Problem& problem) {
  using Code = absl::StatusCode;
  using enum ProblemKind;
  // These conflict with a session's state, and not with an earlier request.
  constexpr std::string_view kOfState[] = {"session_paused", "session_rolled_back", "no_time_left",
                                           "cannot_save"};
  if (std::ranges::contains(kOfState, problem.code())) return Code::kFailedPrecondition;
  // clang-format off
  switch (KindOf(problem)) {
    case kInvalid: case kTooLarge: return Code::kInvalidArgument;
    case kUnauthenticated: return Code::kUnauthenticated;
    case kUnpaid: case kGone: return Code::kFailedPrecondition;
    case kDenied: return Code::kPermissionDenied;
    case kNotFound: return Code::kNotFound;
    case kConflict: return Code::kAlreadyExists;
    case kRateLimited: return Code::kResourceExhausted;
    default: return Code::kUnavailable;
  }
  // clang-format on
}

// From "ipv4:127.0.0.1:4000" or "ipv6:%5B::1%5D:4000".
std::string AddressOf(std::string_view peer) {
  if (!absl::ConsumePrefix(&peer, "ipv4:") && !absl::ConsumePrefix(&peer, "ipv6:%5B"))
    return "local";
  return std::string(absl::StripSuffix(peer.substr(0, peer.rfind(':')), "%5D"));
}

// The door has a quarter as many connections as HTTP, since each carries many calls, and one client
// a quarter of those. For one thread.
class ConnectionLimiter {
 public:
  explicit ConnectionLimiter(const AdmissionController& admission) : admission_(admission) {}

  bool operator()(int socket, const std::string& address) {
    const std::string client = ClientNetworkOf(address);
    const bool is_proxy = IsAmong(address, admission_.limits().trusted_proxies);
    if (LimitMet(client, is_proxy)) {
      // gRPC does not say when it closes one, but its descriptor then names another file or none.
      std::erase_if(open_, [](const auto& old) { return InodeOf(old.first) != old.second.inode; });
    }
    const std::optional<ShedReason> limit = LimitMet(client, is_proxy);
    if (limit) admission_.Count(*limit);
    if (!limit) open_[socket] = {InodeOf(socket), client};
    return !limit;
  }

 private:
  struct Connection {
    ino_t inode;
    std::string client;
  };

  static ino_t InodeOf(int socket) {
    struct stat file{};
    return fstat(socket, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
  }

  std::optional<ShedReason> LimitMet(const std::string& client, bool is_proxy) const {
    const int64_t most = std::max<int64_t>(admission_.limits().max_connections / 4, 4);
    const int64_t own =
        std::ranges::count_if(open_, [&](const auto& old) { return old.second.client == client; });
    if (!is_proxy && own >= most / 4) return ShedReason::kClientConnections;
    return std::ssize(open_) >= most ? std::optional(ShedReason::kConnections) : std::nullopt;
  }

  const AdmissionController& admission_;
  std::map<int, Connection> open_;
};

Task<absl::Status> AdmitCall(AdmissionController& admission, rpc::Context& context,
                             rpc::AwaitRequest await_request) {
  // The JSON inside is not in sight yet, so this is a guess at what it will take once parsed.
  constexpr size_t kGrowth = 32;
  Origin origin{.headers = context.metadata, .address = AddressOf(context.peer)};
  Answer<> admitted = admission.Admit(origin, 0).and_then([&] { return origin.ticket->Begin(0); });
  if (!admitted) co_return ToStatus(admitted.error(), context);

  // A message's size is not known until all of it is here.
  const absl::Duration timeout = admission.limits().client_timeout;
  MemoryPool::Owner client{.caller = ClientNetworkOf(origin.address)};
  const auto room = co_await admission.arriving().Reserve(std::move(client), kMaxRequestBytes,
                                                          timeout, context.cancelled);
  if (room == nullptr) {
    admission.Count(ShedReason::kMemory);
    co_return ToStatus(MakeProblem(ProblemKind::kUnavailable, "overloaded",
                                   "Too many requests are still arriving. Send this one again."),
                       context);
  }
  CO_ASSIGN_OR_RETURN(const size_t bytes, co_await await_request(timeout));
  admitted = origin.ticket->Receive(kGrowth * bytes);
  if (!admitted) co_return ToStatus(admitted.error(), context);
  // Every service logs a line about a sampled trace.
  if (!origin.ticket->MayLog()) {
    std::erase_if(context.metadata, [](const auto& field) { return field.first == "traceparent"; });
  }
  context.admission = std::make_shared<Origin>(std::move(origin));
  co_return absl::OkStatus();
}

}  // namespace

rpc::Server::Options PublicDoorOptions(AdmissionController& admission,
                                       std::shared_ptr<tls::Identity> identity) {
  return {.identity = std::move(identity),
          .max_request_bytes = kMaxRequestBytes,
          .accept = ConnectionLimiter(admission),
          .admit = std::bind_front(AdmitCall, std::ref(admission))};
}

absl::Status KeepReply(const google::protobuf::Message& reply, rpc::Context& context) {
  const Answer<> kept =
      static_cast<Origin*>(context.admission.get())->reply_memory->Keep(reply.ByteSizeLong());
  return kept ? absl::OkStatus() : ToStatus(kept.error(), context);
}

Origin OriginOf(rpc::Context& context) {
  const auto admitted = std::static_pointer_cast<Origin>(context.admission);
  Origin origin = admitted ? *admitted : Origin{.address = AddressOf(context.peer)};
  origin.headers = context.metadata;
  origin.request_id = ChooseRequestId(context.metadata);
  context.reply_metadata.emplace_back("x-request-id", origin.request_id);
  return origin;
}

absl::Status ToStatus(const Problem& problem, rpc::Context& context) {
  for (const job::v1::Header& header : problem.headers()) {
    context.reply_metadata.emplace_back(absl::AsciiStrToLower(header.name()), header.value());
  }
  if (problem.has_retry_after()) {
    context.reply_metadata.emplace_back("retry-after",
                                        absl::StrCat(problem.retry_after().seconds()));
  }
  return {CodeFor(problem), absl::StrCat(problem.code(), ": ", problem.detail())};
}

}  // namespace tollbox::gateway
