#include "gateway/sessions/session_work.h"

#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "libs/text/text.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;
using job::v1::Outcome;

// How long the executor may take to end a command whose time is up.
constexpr absl::Duration kStoppingTime = absl::Seconds(30);
constexpr absl::Duration kLongestRead = absl::Minutes(1);
constexpr absl::Duration kGatherTime = absl::Milliseconds(20);
// The record keeps whole seconds, and the sandbox must not go first.
constexpr absl::Duration kExpirySlack = absl::Seconds(1);

// Adds what was read to the outcome so far. All but the streams is the newer one's.
void Accumulate(Outcome& whole, Outcome part) {
  *part.mutable_standard_output() =
      std::move(*whole.mutable_standard_output()) + part.standard_output();
  *part.mutable_standard_error() =
      std::move(*whole.mutable_standard_error()) + part.standard_error();
  whole = std::move(part);
}

}  // namespace

Answer<> SessionWork::Examine(const Request& request) const {
  if (!*found_) return std::unexpected(found_->error());
  return CheckActive(**found_).and_then([&] { return Suit(request, **found_); });
}

Task<Answer<>> SessionWork::CheckOffer() {
  co_return found_ ? co_await client_.Check(**found_) : Answer<>();
}

Task<Outlook> SessionWork::Foresee(const Request& request) {
  if (!found_) co_return {};
  Answer<> examined = Examine(request);
  if (examined) co_return {};
  co_return {.obstacle = std::move(examined.error())};
}

Task<Answer<>> SessionWork::Place(const Request& request, job::v1::Caller& caller) {
  if (!found_) {
    found_ = co_await client_.Find(caller, named_);
    CO_RETURN_IF_REFUSED(Examine(request));
  }
  if (!*found_) co_return std::unexpected(found_->error());
  caller = ActingCaller(caller, **found_);
  co_return {};
}

Task<Answer<Readiness>> SessionWork::Reserve(const Assignment& assignment) {
  ReserveSessionRequest request;
  request.set_session_id((*found_)->id());
  request.set_job_id(assignment.job_id);
  if (RunsCommand()) *request.mutable_job() = assignment.request.job;
  auto reserved = co_await client_.Ask<ReserveSessionResponse>(**found_, request);
  CO_RETURN_IF_REFUSED(reserved);
  isolation_ = reserved->isolation();
  co_return Readiness::kReady;
}

Task<> SessionWork::Cancel(const Assignment& assignment) {
  static_cast<void>(co_await Release(assignment, absl::ZeroDuration()));
}

Task<Answer<>> SessionWork::Release(const Assignment& assignment, absl::Duration ttl) {
  ReleaseSessionRequest request;
  request.set_session_id((*found_)->id());
  request.set_job_id(assignment.job_id);
  *request.mutable_ttl() = rpc::ToProto(ttl);
  CO_RETURN_IF_REFUSED(co_await client_.Ask<ReleaseSessionResponse>(**found_, request));
  co_return {};
}

Task<Answer<Outcome>> SessionWork::Run(const Assignment& assignment) {
  Answer<Outcome> outcome = co_await Perform(assignment, **found_);
  if (outcome) *outcome->mutable_isolation() = *isolation_;
  co_return outcome;
}

Answer<> ExtendWork::Suit(const Request& request, const Session& session) const {
  const absl::Duration room = operations::kLongestSession - (ExpiryOf(session) - absl::Now());
  if (operations::TimeBought(request.call) <= room) return {};
  // Not a 400, which would keep a repeat from the reply of the extension that filled the day.
  return Refuse(
      ProblemKind::kConflict, "conflict",
      absl::StrCat("A session may have at most a day left. Ask for a ttlSeconds of at most ",
                   absl::ToInt64Seconds(room), ", or extend it later."));
}

Task<Answer<Outcome>> ExtendWork::Perform(const Assignment& assignment, Session& session) {
  session::v1::ExtendSessionRequest request;
  request.set_session_id(session.id());
  request.set_job_id(assignment.job_id);
  *request.mutable_ttl() = rpc::ToProto(operations::TimeBought(assignment.request.call));
  auto extended = co_await client_.services().iam.Ask<session::v1::ExtendSessionResponse>(request);
  CO_RETURN_IF_REFUSED(extended);
  session = extended->session();
  CO_RETURN_IF_REFUSED(CheckActive(session));
  CO_RETURN_IF_REFUSED(
      co_await Release(assignment, ExpiryOf(session) + kExpirySlack - absl::Now()));
  co_return Outcome();
}

Answer<> ExecWork::Suit(const Request& request, const Session& session) const {
  const std::string& image = request.job.command().image();
  if (image.empty() || image == session.image()) return {};
  return Refuse(ProblemKind::kInvalid, "invalid_request",
                absl::StrCat("image must be this session's, ", text::Quote(session.image()),
                             ". Leave it out, or start a session with ", text::Quote(image), "."));
}

Task<Answer<Outcome>> ExecWork::Perform(const Assignment& assignment, Session& session) {
  const Request& request = assignment.request;
  if (driver_) {
    const ParentJob task{assignment.job_id, session, assignment.caller};
    Answer<Outcome> outcome = co_await driver_(request, task);
    may_have_started_ = !outcome && outcome.error().code() == "result_lost";
    co_await Cancel(assignment);
    co_return outcome;
  }
  StartCommandRequest start;
  start.set_session_id(session.id());
  start.set_job_id(assignment.job_id);
  *start.mutable_job() = request.job;
  start.mutable_job()->mutable_command()->clear_files();
  start.set_background(operations::RunsInBackground(request.call));
  if (start.background()) {
    *start.mutable_job()->mutable_limits()->mutable_wall_time() =
        rpc::ToProto(operations::BackgroundTime(request.call));
  }
  assignment.watch.RunsAt(client_.services().executor.At(session.executor()));
  // A feed must hear of the start before the command has written anything.
  if (!start.background() && feed_ == nullptr) {
    *start.mutable_read() = NextRead(assignment, session);
  }
  auto started =
      co_await client_.Ask<StartCommandResponse>(session, start, kLongestRead + kCallTimeout);
  may_have_started_ = started || !IsCallersFault(started.error());
  CO_RETURN_IF_REFUSED(started);
  if (start.background()) co_return Outcome();
  if (started->has_read() && Keep(std::move(*started->mutable_read())))
    co_return std::move(so_far_);
  co_return co_await Follow(assignment, session);
}

Task<Answer<Outcome>> ExecWork::Recover(const Assignment& assignment) {
  if (driver_) co_return co_await Work::Recover(assignment);
  Session& session = placed();
  assignment.watch.RunsAt(client_.services().executor.At(session.executor()));
  if (!operations::RunsInBackground(assignment.request.call)) {
    co_return co_await Follow(assignment, session);
  }
  ReadCommandRequest glance;
  glance.set_session_id(session.id());
  glance.set_command_id(assignment.job_id);
  const auto read = co_await client_.Ask<ReadCommandResponse>(session, glance);
  CO_RETURN_IF_REFUSED(read);
  *so_far_.mutable_isolation() = read->outcome().isolation();
  co_return so_far_;
}

const ReadCommandRequest& ExecWork::NextRead(const Assignment& assignment, const Session& session) {
  next_read_.set_session_id(session.id());
  next_read_.set_command_id(assignment.job_id);
  *next_read_.mutable_wait() = rpc::ToProto(kLongestRead);
  next_read_.set_wake_on_output(feed_ != nullptr);
  next_read_.set_collect_artifacts(true);
  return next_read_;
}

bool ExecWork::Keep(ReadCommandResponse read) {
  Outcome& part = *read.mutable_outcome();
  if (feed_ != nullptr) {
    feed_->Push(Feed::Output{text::ToValidUtf8(part.standard_output()),
                             text::ToValidUtf8(part.standard_error())});
  }
  Accumulate(so_far_, std::move(part));
  next_read_.set_stdout_offset(read.stdout_offset());
  next_read_.set_stderr_offset(read.stderr_offset());
  return read.ended();
}

Task<Answer<Outcome>> ExecWork::Follow(const Assignment& assignment, Session& session) {
  if (feed_ != nullptr && next_read_.command_id().empty()) {
    feed_->Push(Feed::Started{assignment.job_id, assignment.reply_headers});
  }
  const absl::Time give_up =
      absl::Now() + rpc::FromProto(assignment.request.job.limits().wall_time()) + kStoppingTime;
  // Output that trickles is gathered, so that it costs no call for each byte.
  for (; absl::Now() < give_up; co_await Sleep(kGatherTime)) {
    auto read = co_await client_.Ask<ReadCommandResponse>(session, NextRead(assignment, session),
                                                          kLongestRead + kCallTimeout);
    // Or a caller who keeps the session busy would have the command's price back.
    if (!read && KindOf(read.error()) == ProblemKind::kRateLimited) continue;
    CO_RETURN_IF_REFUSED(read);
    if (Keep(*std::move(read))) co_return std::move(so_far_);
  }
  co_return Refuse(ProblemKind::kUnavailable, "unavailable",
                   "The command did not end in time. Try again shortly.");
}

}  // namespace tollbox::gateway
