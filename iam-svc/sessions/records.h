#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status_macros.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "common/postgres/transaction.h"
#include "iam-svc/sessions/lifecycle.h"

// How a session is kept in the database, for the files that serve session.proto. Nothing is cached,
// so a change holds at once on every replica.
namespace tollbox::iam::sessions {

// The one way in which a session's state changes. Gives it as it then is, or an empty one if there
// is no such session. `event` runs with the session's row locked.
absl::StatusOr<v1::Session> Apply(postgres::Transaction& transaction, std::string_view id,
                                  absl::Time now, absl::FunctionRef<void(Lifecycle&)> event);

// From a whole row of `sessions`.
absl::StatusOr<Lifecycle> LifecycleOf(const postgres::Row& row);
absl::StatusOr<v1::Session> ReadSession(postgres::Transaction& transaction,
                                        const postgres::Row& row, absl::Time now);

// The files that a resume would bring back. Empty if there are none.
absl::StatusOr<v1::Manifest> ReadManifest(postgres::Transaction& transaction, std::string_view id);
void WriteManifest(postgres::Transaction& transaction, std::string_view id,
                   const v1::Manifest& manifest);
int64_t SizeOf(const v1::Manifest& manifest);

void WriteIsolation(postgres::Transaction& transaction, std::string_view id,
                    const job::v1::Isolation& isolation);

// To the microsecond, so that it puts things in order.
google::protobuf::Timestamp ToExactTimestamp(absl::Time time);

// Only where there is no key is the payer the owner.
std::string OwningPayer(const job::v1::Caller& caller);

// Reads a column that holds a message.
absl::Status ParseColumn(const postgres::Row& row, const char* column,
                         google::protobuf::MessageLite& message);

// `response`, with the session if there is one.
template <typename Response>
absl::StatusOr<Response> With(absl::StatusOr<v1::Session> session, Response response = {}) {
  ABSL_RETURN_IF_ERROR(session.status());
  if (!session->id().empty()) *response.mutable_session() = *std::move(session);
  return response;
}

}  // namespace tollbox::iam::sessions
