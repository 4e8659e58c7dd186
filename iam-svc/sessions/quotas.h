#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "common/postgres/transaction.h"
#include "tollbox/session/v1/session.pb.h"

// Room in the store. A session counts as the most that its files may take, also while it is paused,
// so that a resume needs no room. A snapshot counts as its bytes for as long as anything needs it.
namespace tollbox::iam::sessions {

namespace v1 = session::v1;

struct RoomRequest {
  std::string_view grant;
  // The start or the snapshot's job. What its earlier attempts set aside is not counted.
  std::string_view job_id;
  int64_t bytes = 0;
};

// Gives a refusal if there is no room. Otherwise nobody can take it before the transaction ends.
// A quota of zero is no limit.
std::optional<job::v1::Problem> CheckRoom(postgres::Transaction& transaction,
                                          const RoomRequest& request, const v1::Quotas& quotas,
                                          absl::Time now);

}  // namespace tollbox::iam::sessions
