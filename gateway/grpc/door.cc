#include "gateway/grpc/door.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "gateway/request/credentials.h"

namespace tollbox::gateway {
namespace {

absl::StatusCode CodeFor(int http_status) {
  using enum absl::StatusCode;
  switch (http_status) {
    case 400:
    case 413:
      return kInvalidArgument;
    case 401:
      return kUnauthenticated;
    case 402:
    case 410:
      return kFailedPrecondition;
    case 403:
      return kPermissionDenied;
    case 404:
      return kNotFound;
    case 409:
      return kAlreadyExists;
    case 429:
      return kResourceExhausted;
    default:
      return kUnavailable;
  }
}

// From "ipv4:127.0.0.1:4000" or "ipv6:%5B::1%5D:4000".
std::string AddressOf(std::string_view peer) {
  if (!absl::ConsumePrefix(&peer, "ipv4:") && !absl::ConsumePrefix(&peer, "ipv6:%5B"))
    return "local";
  return std::string(absl::StripSuffix(peer.substr(0, peer.rfind(':')), "%5D"));
}

}  // namespace

absl::Status AdmitCall(Doorman& doorman, rpc::Context& context, size_t request_bytes) {
  // The JSON inside is not in sight yet, so this is a guess at what it will take once parsed.
  constexpr size_t kGrowth = 32;
  Origin origin{.headers = context.metadata, .address = AddressOf(context.peer)};
  const Answer<> admitted = doorman.Admit(origin, request_bytes).and_then([&] {
    return origin.ticket->Begin(kGrowth * request_bytes);
  });
  if (!admitted) return ToStatus(admitted.error(), context);
  // Every service logs a line about a sampled trace.
  if (!origin.ticket->MayLog()) {
    std::erase_if(context.metadata, [](const auto& field) { return field.first == "traceparent"; });
  }
  context.admission = origin.ticket;
  return absl::OkStatus();
}

Origin OriginOf(rpc::Context& context) {
  const auto ticket = std::static_pointer_cast<Ticket>(context.admission);
  Origin origin{.request_id = ChooseRequestId(context.metadata),
                .headers = context.metadata,
                .address = ticket ? ticket->address() : AddressOf(context.peer),
                .ticket = ticket};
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
  return {CodeFor(problem.status()), absl::StrCat(problem.code(), ": ", problem.detail())};
}

}  // namespace tollbox::gateway
