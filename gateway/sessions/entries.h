#pragma once

#include <string>
#include <string_view>

#include "gateway/sessions/client/session_client.h"

// What every call about a session's files begins with.
namespace tollbox::gateway {

template <typename T>
Answer<T> AsArgument(absl::StatusOr<T> read) {
  if (read.ok()) return *std::move(read);
  return Refuse(ProblemKind::kInvalid, "invalid_request", read.status().message());
}

// In its one spelling. It refuses the workspace itself.
Answer<std::string> PathToChange(std::string_view written);

// Reserves a change to the session's files, and gives the reservation's id.
Task<Answer<std::string>> AnnounceChange(const SessionClient& client, Session& session);

}  // namespace tollbox::gateway
