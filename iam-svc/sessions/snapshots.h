#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>

#include "common/postgres/transaction.h"
#include "tollbox/session/v1/session.pb.h"

// The record of snapshots. session.proto says what each call does.
namespace tollbox::iam::sessions {

namespace v1 = session::v1;

absl::StatusOr<v1::BeginSnapshotResponse> BeginSnapshot(postgres::Transaction& transaction,
                                                        const v1::BeginSnapshotRequest& request,
                                                        absl::Time now);
absl::StatusOr<v1::CommitSnapshotResponse> CommitSnapshot(postgres::Transaction& transaction,
                                                          const v1::CommitSnapshotRequest& request,
                                                          absl::Time now);
absl::StatusOr<v1::FindSnapshotsResponse> FindSnapshots(postgres::Transaction& transaction,
                                                        const v1::FindSnapshotsRequest& request,
                                                        absl::Time now);
absl::StatusOr<v1::DeleteSnapshotResponse> DeleteSnapshot(postgres::Transaction& transaction,
                                                          const v1::DeleteSnapshotRequest& request,
                                                          absl::Time now);

// The snapshot that a start names, with its manifest, if its caller may start from it. It cannot be
// purged before the transaction ends, and so not before the session is recorded as needing it.
absl::StatusOr<std::optional<v1::Snapshot>> HoldSnapshot(postgres::Transaction& transaction,
                                                         const v1::AdmitSessionRequest& start,
                                                         absl::Time now);

}  // namespace tollbox::iam::sessions
