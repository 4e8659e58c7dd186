#include "gateway/sessions/client/session_client.h"
#include "libs/crypto/crypto.h"

namespace tollbox::gateway {

using namespace sandbox::v1;
using namespace session::v1;

// A save's new objects carry its number, and only the newest save can be committed. So one that
// loses may delete all that it wrote, and one that wins all that is older and not in its manifest.
Task<Answer<>> SessionClient::Save(Session& session, session::v1::Pause pause) const {
  BeginSaveRequest begin;
  begin.set_session_id(session.id());
  begin.set_epoch(session.epoch());
  begin.set_pause(pause);
  auto begun = co_await services_.iam.Ask<BeginSaveResponse>(begin);
  CO_RETURN_IF_REFUSED(begun);
  session = begun->session();
  const int64_t save = begun->save();
  if (save == 0) co_return {};

  PackFilesRequest pack;
  *pack.mutable_sandbox() = NameOf(session);
  pack.set_max_bytes(session.terms().room_bytes());
  pack.set_save(save);
  pack.set_committed_save(begun->committed_save());
  const bool pauses = pause != PAUSE_UNSPECIFIED;
  if (pauses) pack.set_pause_reservation_id(crypto::RandomUuid());
  const std::string id = session.id();
  const auto packed =
      co_await archives_.Pack(ExecutorOf(session), pack, {id, save, begun->manifest()});
  if (!packed.ok()) {
    if (pauses) co_await Release(session, pack.pause_reservation_id());
    (co_await archives_.Sweep(id, save, save)).IgnoreError();
    const Problem problem = co_await Explain(session, pack, packed.status());
    const bool is_ours = !IsCallersFault(problem) && problem.code() != Moving().code();
    saves_[is_ours ? SaveResult::kFailed : SaveResult::kRefused].Increment();
    co_return std::unexpected(problem);
  }

  CommitSaveRequest commit;
  commit.set_session_id(id);
  commit.set_epoch(session.epoch());
  commit.set_save(save);
  commit.set_settled(packed->end.settled());
  commit.set_pause(pause);
  if (!packed->end.unchanged()) *commit.mutable_manifest() = packed->manifest;
  auto committed = co_await services_.iam.Ask<CommitSaveResponse>(commit);
  // It may have been committed all the same, so its objects stay, and its sandbox stays frozen.
  if (!committed) saves_[SaveResult::kFailed].Increment();
  CO_RETURN_IF_REFUSED(committed);
  saves_[committed->committed() ? SaveResult::kCommitted : SaveResult::kOvertaken].Increment();
  if (!committed->committed()) {
    if (pauses) co_await Release(session, pack.pause_reservation_id());
    (co_await archives_.Sweep(id, save, save)).IgnoreError();
  }
  session = committed->session();
  if (pauses) co_await Reconcile(session);
  if (committed->committed() && commit.has_manifest()) {
    (co_await archives_.Sweep(id, 0, save, commit.manifest())).IgnoreError();
  }
  co_return {};
}

Task<Answer<>> SessionClient::Pause(Session& session, session::v1::Pause pause) const {
  return UntilSettled([this, &session, pause] { return TryPause(session, pause); });
}

Task<Answer<>> SessionClient::TryPause(Session& session, session::v1::Pause pause) const {
  Answer<> saved = co_await Save(session, pause);
  if (session.state() == STATE_PAUSED && (session.pause() == pause || pause == PAUSE_BY_SERVER))
    co_return {};
  CO_RETURN_IF_REFUSED(saved);
  if (!ResumesUnasked(session)) CO_RETURN_IF_REFUSED(CheckActive(session));
  co_return std::unexpected(Moving());
}

}  // namespace tollbox::gateway
