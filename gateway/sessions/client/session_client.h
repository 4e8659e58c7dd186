#pragma once

#include <absl/time/clock.h>

#include <string>
#include <type_traits>
#include <vector>

#include "common/async/latch.h"
#include "gateway/services/services.h"
#include "gateway/sessions/client/archives.h"
#include "gateway/sessions/client/session.h"

namespace tollbox::gateway {

// How a request names its session. With no token, it is one of the caller's own: the one with that
// id, or else the newest that the label allows. FindSessionRequest has the rules.
struct SessionRef {
  std::string id;
  std::string token;
  std::string label;
  session::v1::TokenKind token_kind = session::v1::TOKEN_KIND_UNSPECIFIED;
};

// The gateway's way to sessions. It takes the steps that iam-svc allows between the executors and
// the store, and decides nothing itself. A method that is given a Session leaves it as it has
// become. Thread-safe.
class SessionClient {
 public:
  SessionClient(const Services& services, StoreSettings store, telemetry::Registry& metrics);

  // In any state, if its id or token is given. Refuses with 404, or with 403 if the caller's key is
  // not the session's.
  Task<Answer<Session>> Find(const job::v1::Caller& caller, const SessionRef& named) const;
  Task<Answer<>> Refresh(Session& session) const;
  // Those that are open. An empty id means every key's, and every wallet's.
  Task<Answer<std::vector<Session>>> List(std::string key_id) const;
  // Records the ending, and closes the sandbox. 404 if there is no such session.
  Task<Answer<Session>> End(std::string id, session::v1::State state) const;
  // Gives it that much time from now, or as much as is paid for. Refuses unless it is open.
  Task<Answer<>> SetTimeout(Session& session, absl::Duration timeout, bool may_shorten) const;
  // Closes the sandbox of a session that is paused, so that it resumes with only its files.
  Task<> EndProcesses(Session& session) const;
  // Brings its sandbox into line with its record, and says whether that is alive.
  Task<bool> Reconcile(Session& session) const;

  // One try at saving its files, and at pausing it too if `pause` is set. There may be no save to
  // make, as when another is under way.
  Task<Answer<>> Save(Session& session, session::v1::Pause pause) const;
  // Saves it until it is paused. Our own pause also takes one that is paused for any other reason.
  Task<Answer<>> Pause(Session& session, session::v1::Pause pause) const;
  // Places a paused session again.
  Task<Answer<>> Resume(Session& session, bool by_owner) const;
  // Resumes it if we paused it. Refuses unless it is then active.
  Task<Answer<>> Wake(Session& session) const;
  // Starts a sandbox with those files, on `placement`'s executor if that has one and is willing.
  Task<absl::StatusOr<job::v1::Isolation>> Place(const Session& session, const Manifest& files,
                                                 absl::Duration patience,
                                                 session::v1::Placement& placement) const;

  // Wakes the session and takes `step`, and does both again if the step finds that it has moved.
  template <typename Step>
  std::invoke_result_t<Step> Use(Session& session, Step step) const {
    co_return co_await UntilSettled([&] { return WakeAnd(session, step); });
  }
  // Repeats `step` for a while, as long as it finds the session between two sandboxes.
  template <typename Step>
  static std::invoke_result_t<Step> UntilSettled(Step step) {
    const absl::Time give_up = absl::Now() + kMovingTime;
    for (;; co_await Sleep(kMovingPause)) {
      auto answer = co_await step();
      if (answer || answer.error().code() != Moving().code() || absl::Now() > give_up)
        co_return answer;
    }
  }
  static Problem Moving();

  // Reserves a job or a write at its executor. If that could change a file, iam-svc is told, so
  // that a crash is never passed over in silence.
  Task<Answer<>> Reserve(Session& session, sandbox::v1::ReserveSessionRequest request) const;
  // Should this be lost, the reservation lapses.
  Task<> Release(const Session& session, std::string reservation_id) const;

  // Calls the session's executor about its sandbox, which this names in the request.
  template <typename Response>
  Task<Answer<Response>> Ask(Session& session, auto request,
                             absl::Duration timeout = kCallTimeout) const {
    *request.mutable_sandbox() = NameOf(session);
    const Service executor = ExecutorOf(session);
    auto response = co_await executor.client().template Call<Response>(request, timeout);
    if (response.ok()) co_return *std::move(response);
    co_return std::unexpected(co_await Explain(session, request, response.status()));
  }
  // What to tell the caller of a call to its executor that failed.
  Task<Problem> Explain(Session& session, const google::protobuf::Message& request,
                        absl::Status failure) const;

  Service ExecutorOf(const Session& session) const {
    return services_.executor.At(session.executor());
  }
  const Services& services() const { return services_; }
  const Archives& archives() const { return archives_; }

 private:
  enum class SaveResult { kCommitted, kOvertaken, kRefused, kFailed };

  static constexpr absl::Duration kMovingTime = absl::Seconds(30);
  static constexpr absl::Duration kMovingPause = absl::Milliseconds(200);

  template <typename Step>
  std::invoke_result_t<Step> WakeAnd(Session& session, const Step& step) const {
    CO_RETURN_IF_REFUSED(co_await Wake(session));
    co_return co_await step();
  }
  Task<Answer<>> TryPause(Session& session, session::v1::Pause pause) const;
  Task<Answer<>> TryResume(Session& session, bool by_owner) const;
  Task<absl::Status> PlaceAgain(const Session& session, const Manifest& files,
                                session::v1::FinishResumeRequest& finish) const;

  const Services& services_;
  const Archives archives_;
  const telemetry::CounterBy<SaveResult> saves_;
};

Problem ExecutorSilent();

}  // namespace tollbox::gateway
