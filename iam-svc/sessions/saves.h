#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "common/postgres/transaction.h"
#include "tollbox/session/v1/session.pb.h"

// Saving, pausing and resuming sessions. session.proto says what each call does.
namespace tollbox::iam::sessions {

namespace v1 = session::v1;

absl::StatusOr<v1::NoteChangeResponse> NoteChange(postgres::Transaction& transaction,
                                                  const v1::NoteChangeRequest& request,
                                                  absl::Time now);
absl::StatusOr<v1::BeginSaveResponse> BeginSave(postgres::Transaction& transaction,
                                                const v1::BeginSaveRequest& request,
                                                absl::Time now);
absl::StatusOr<v1::CommitSaveResponse> CommitSave(postgres::Transaction& transaction,
                                                  const v1::CommitSaveRequest& request,
                                                  absl::Time now);
absl::StatusOr<v1::BeginResumeResponse> BeginResume(postgres::Transaction& transaction,
                                                    const v1::BeginResumeRequest& request,
                                                    absl::Time now);
absl::StatusOr<v1::FinishResumeResponse> FinishResume(postgres::Transaction& transaction,
                                                      const v1::FinishResumeRequest& request,
                                                      absl::Time now);

}  // namespace tollbox::iam::sessions
