#include "iam-svc/sessions/saves.h"

#include <absl/status/status_macros.h>

#include <algorithm>

#include "iam-svc/sessions/records.h"
#include "operations/problem.h"

namespace tollbox::iam::sessions {

using postgres::Transaction;

absl::StatusOr<v1::NoteChangeResponse> NoteChange(Transaction& transaction,
                                                  const v1::NoteChangeRequest& request,
                                                  absl::Time now) {
  bool was_resumed_unasked = false;
  ABSL_ASSIGN_OR_RETURN(v1::Session session,
                        Apply(transaction, request.session_id(), now, [&](Lifecycle& life) {
                          was_resumed_unasked = life.resumed_unasked;
                          life.NoteChange(request.epoch(), now);
                        }));
  // Nothing else that a gateway sees has changed.
  session.set_resumed_unasked(was_resumed_unasked);
  return With<v1::NoteChangeResponse>(std::move(session));
}

absl::StatusOr<v1::BeginSaveResponse> BeginSave(Transaction& transaction,
                                                const v1::BeginSaveRequest& request,
                                                absl::Time now) {
  const std::string& id = request.session_id();
  v1::BeginSaveResponse response;
  ABSL_ASSIGN_OR_RETURN(v1::Session session, Apply(transaction, id, now, [&](Lifecycle& life) {
                          response.set_save(life.BeginSave(request.epoch(), request.pause(), now));
                          response.set_committed_save(life.saves.committed);
                        }));
  if (!session.id().empty()) {
    ABSL_ASSIGN_OR_RETURN(*response.mutable_manifest(), ReadManifest(transaction, id));
  }
  return With(std::move(session), std::move(response));
}

absl::StatusOr<v1::CommitSaveResponse> CommitSave(Transaction& transaction,
                                                  const v1::CommitSaveRequest& request,
                                                  absl::Time now) {
  const std::string& id = request.session_id();
  v1::CommitSaveResponse response;
  const auto commit = [&](Lifecycle& life) {
    const int64_t bytes = request.has_manifest() ? SizeOf(request.manifest()) : life.saves.bytes;
    if (life.CommitSave(request, bytes, now) && request.has_manifest()) {
      WriteManifest(transaction, id, request.manifest());
    }
    response.set_committed(request.save() > 0 && request.save() == life.saves.committed);
  };
  ABSL_ASSIGN_OR_RETURN(v1::Session session, Apply(transaction, id, now, commit));
  if (!response.committed() && !session.id().empty()) {
    // A late repeat must not be told that objects on which a later save builds are of no use.
    ABSL_ASSIGN_OR_RETURN(const v1::Manifest manifest, ReadManifest(transaction, id));
    response.set_committed(std::ranges::any_of(manifest.chunks(), [&](const auto& chunk) {
      return chunk.holder() == id && chunk.save() == request.save();
    }));
  }
  return With(std::move(session), std::move(response));
}

absl::StatusOr<v1::BeginResumeResponse> BeginResume(Transaction& transaction,
                                                    const v1::BeginResumeRequest& request,
                                                    absl::Time now) {
  const std::string& id = request.session_id();
  v1::BeginResumeResponse response;
  const auto begin = [&](Lifecycle& life) {
    response.set_begun(life.BeginResume(request.by_owner(), now));
    if (!request.by_owner() || !life.LacksTimeToResume(now)) return;
    *response.mutable_refusal() =
        MakeProblem(ProblemKind::kConflict, "no_time_left",
                    "This session has too little time left to resume. Extend it first.");
  };
  ABSL_ASSIGN_OR_RETURN(v1::Session session, Apply(transaction, id, now, begin));
  // Its key may turn out to be gone.
  if (session.state() != v1::STATE_PAUSED) response.Clear();
  if (response.begun()) {
    if (!session.instance().empty()) session.set_sandbox_plan(v1::SANDBOX_PLAN_PARK);
    ABSL_ASSIGN_OR_RETURN(*response.mutable_manifest(), ReadManifest(transaction, id));
  }
  return With(std::move(session), std::move(response));
}

absl::StatusOr<v1::FinishResumeResponse> FinishResume(Transaction& transaction,
                                                      const v1::FinishResumeRequest& request,
                                                      absl::Time now) {
  const std::string& id = request.session_id();
  return With<v1::FinishResumeResponse>(Apply(transaction, id, now, [&](Lifecycle& life) {
    if (life.FinishResume(request, now)) WriteIsolation(transaction, id, request.isolation());
  }));
}

}  // namespace tollbox::iam::sessions
