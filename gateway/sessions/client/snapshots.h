#pragma once

#include <string>
#include <vector>

#include "gateway/services/services.h"
#include "tollbox/session/v1/session.pb.h"

namespace tollbox::gateway {

using session::v1::Snapshot;

// The snapshots that a caller may see: their own, or only those of the session whose token they
// have.
struct SnapshotScope {
  job::v1::Caller owner;
  std::string session_id;
};

// Newest first.
Task<Answer<std::vector<Snapshot>>> ListSnapshots(const Service& iam, SnapshotScope scope);
// With its manifest. Another's is refused just as one that never existed.
Task<Answer<Snapshot>> FindSnapshot(const Service& iam, SnapshotScope scope, std::string id);

}  // namespace tollbox::gateway
