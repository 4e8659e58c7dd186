#include "common/rpc/time.h"
#include "gateway/request/feed.h"
#include "gateway/sessions/jobs/session_work.h"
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
constexpr size_t kMaxTitleBytes = 1024;

// Adds what was read to the outcome so far. All but the streams is the newer one's.
void Accumulate(Outcome& whole, Outcome part) {
  *part.mutable_standard_output() =
      std::move(*whole.mutable_standard_output()) + part.standard_output();
  *part.mutable_standard_error() =
      std::move(*whole.mutable_standard_error()) + part.standard_error();
  whole = std::move(part);
}

bool IsBackground(const Request& request) {
  return request.operation == &operations::SandboxExec() &&
         operations::RunsInBackground(request.call);
}

class CommandWork final : public SessionWork {
 public:
  using SessionWork::SessionWork;

  bool MayHaveStarted() const override { return may_have_started_; }

  // The executor remembers a sandbox's latest commands.
  Task<Answer<Outcome>> Recover(const Assignment& assignment) override {
    Answer<Outcome> outcome =
        co_await SessionClient::UntilSettled([&] { return Collect(assignment); });
    if (outcome) *outcome->mutable_isolation() = placed().isolation();
    co_return outcome;
  }

 private:
  std::optional<job::v1::Job> JobFor(const Request& request) override {
    job::v1::Job job = request.job;
    const auto& shared = placed().terms().environment();
    job.mutable_command()->mutable_environment()->insert(shared.begin(), shared.end());
    return job;
  }

  Task<Answer<Outcome>> Perform(const Assignment& assignment) override {
    const Request& request = assignment.request;
    StartCommandRequest start;
    start.set_job_id(assignment.job_id);
    *start.mutable_job() = JobFor(request).value_or(job::v1::Job());
    start.mutable_job()->mutable_command()->clear_files();
    if (IsBackground(request)) {
      start.set_background(true);
      start.set_followed(request.is_followed);
      start.set_title(text::DropCutCharacter(
          request.call.arguments["command"].Text().substr(0, kMaxTitleBytes)));
      *start.mutable_job()->mutable_limits()->mutable_wall_time() =
          rpc::ToProto(operations::BackgroundTime(request.call));
    } else if (!request.feed) {
      // A feed must hear of the start before the command has written anything.
      *start.mutable_read() = NextRead(assignment);
    }
    assignment.watch.RunsAt(client_.ExecutorOf(placed()));
    auto started =
        co_await client_.Ask<StartCommandResponse>(placed(), start, kLongestRead + kCallTimeout);
    may_have_started_ = started || !IsCallersFault(started.error());
    CO_RETURN_IF_REFUSED(started);
    if (start.background()) co_return Outcome();
    if (started->has_read() && Keep(request, std::move(*started->mutable_read())))
      co_return std::move(so_far_);
    co_return co_await Follow(assignment);
  }

  Task<Answer<Outcome>> Collect(const Assignment& assignment) {
    Answer<Outcome> outcome = std::unexpected(ResultLost());
    if (!HasSandbox(placed())) co_return outcome;
    assignment.watch.RunsAt(client_.ExecutorOf(placed()));
    if (IsBackground(assignment.request)) {
      ReadCommandRequest glance;
      glance.set_command_id(assignment.job_id);
      outcome =
          (co_await client_.Ask<ReadCommandResponse>(placed(), glance)).transform([](const auto&) {
            return Outcome();
          });
    } else {
      outcome = co_await Follow(assignment);
    }
    // It is paused, and no longer has the sandbox that knew the command.
    if (!outcome && KindOf(outcome.error()) == ProblemKind::kConflict)
      outcome = std::unexpected(ResultLost());
    co_return outcome;
  }

  Task<Answer<Outcome>> Follow(const Assignment& assignment) {
    const Request& request = assignment.request;
    if (request.feed && next_read_.command_id().empty()) {
      request.feed->Push(Feed::Started{assignment.job_id, assignment.reply_headers});
    }
    const absl::Time give_up =
        absl::Now() + rpc::FromProto(request.job.limits().wall_time()) + kStoppingTime;
    // Output that trickles is gathered, so that it costs no call for each byte.
    for (; absl::Now() < give_up; co_await Sleep(kGatherTime)) {
      auto read = co_await client_.Ask<ReadCommandResponse>(placed(), NextRead(assignment),
                                                            kLongestRead + kCallTimeout);
      // Or a caller who keeps the session busy would have the command's price back.
      if (!read && KindOf(read.error()) == ProblemKind::kRateLimited) continue;
      CO_RETURN_IF_REFUSED(read);
      if (Keep(request, *std::move(read))) co_return std::move(so_far_);
    }
    co_return Refuse(ProblemKind::kUnavailable, "unavailable",
                     "The command did not end in time. Try again shortly.");
  }

  const ReadCommandRequest& NextRead(const Assignment& assignment) {
    *next_read_.mutable_sandbox() = NameOf(placed());
    next_read_.set_command_id(assignment.job_id);
    *next_read_.mutable_wait() = rpc::ToProto(kLongestRead);
    next_read_.set_wake_on_output(assignment.request.feed != nullptr);
    next_read_.set_collect_artifacts(true);
    return next_read_;
  }

  // Adds it to the outcome so far, and says whether the command has ended.
  bool Keep(const Request& request, ReadCommandResponse read) {
    Outcome& part = *read.mutable_outcome();
    if (request.feed) request.feed->PushOutput(part.standard_output(), part.standard_error());
    Accumulate(so_far_, std::move(part));
    next_read_.set_stdout_offset(read.stdout_offset());
    next_read_.set_stderr_offset(read.stderr_offset());
    return read.ended();
  }

  bool may_have_started_ = false;
  // Where Follow has got to, so that after a failure it feeds nothing twice.
  ReadCommandRequest next_read_;
  Outcome so_far_;
};

// Nothing remembers a driver's work, so it cannot be recovered.
class DrivenWork final : public SessionWork {
 public:
  DrivenWork(Target target, Driver driver)
      : SessionWork(std::move(target)), driver_(std::move(driver)) {}

  bool MayHaveStarted() const override { return may_have_started_; }

 private:
  Task<Answer<Outcome>> Perform(const Assignment& assignment) override {
    const ParentJob task{assignment.job_id, placed(), assignment.caller};
    Answer<Outcome> outcome = co_await driver_(assignment.request, task);
    may_have_started_ = !outcome && outcome.error().code() == "result_lost";
    co_await Cancel(assignment);
    co_return outcome;
  }

  const Driver driver_;
  bool may_have_started_ = false;
};

}  // namespace

std::shared_ptr<Work> MakeCommand(Target target) {
  return std::make_shared<CommandWork>(std::move(target));
}

std::shared_ptr<Work> MakeDriven(Target target, Driver driver) {
  return std::make_shared<DrivenWork>(std::move(target), std::move(driver));
}

}  // namespace tollbox::gateway
