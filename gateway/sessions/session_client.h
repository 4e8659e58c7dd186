#pragma once

#include <string>
#include <vector>

#include "gateway/services/services.h"
#include "tollbox/session/v1/session.pb.h"

namespace tollbox::gateway {

using Session = session::v1::Session;

// How a request names its session. With no token, it is one of the caller's own: the one with that
// id, or else the newest that the label allows. FindSessionRequest has the rules.
struct SessionRef {
  std::string id;
  std::string token;
  std::string label;
};

// The gateway's way to sessions. iam-svc decides what becomes of each, and the executors call
// nobody, so this carries iam-svc's plan for a sandbox to its executor and reports what it finds
// there. It decides nothing itself. Thread-safe.
class SessionClient {
 public:
  explicit SessionClient(const Services& services) : services_(services) {}

  // In any state, if its id or token is given. Refuses with 404, or with 403 if the caller's key is
  // not the session's.
  Task<Answer<Session>> Find(const job::v1::Caller& caller, const SessionRef& named) const;
  // Those that may have a sandbox. An empty id means every key's, and every wallet's.
  Task<Answer<std::vector<Session>>> List(std::string key_id) const;

  // Refuses with 410 unless it is active and its executor has it.
  Task<Answer<>> Check(Session& session) const;
  // Records the ending, and closes the sandbox. 404 if there is no such session.
  Task<Answer<Session>> End(std::string id, session::v1::State state) const;
  // Renews or closes their sandboxes, and gives them as they then are. What fails is left to the
  // patrol.
  Task<std::vector<Session>> Reconcile(std::vector<Session> sessions,
                                       absl::Duration patience = kCallTimeout) const;
  Task<> Reconcile(Session& session, absl::Duration patience = kCallTimeout) const;
  // One round: reconciles the sessions that are due, and orders the refunds of lost time.
  Task<absl::Status> Patrol(absl::Duration patience = kCallTimeout) const;

  // Calls the session's executor. If that no longer has it, the 410 says why.
  template <typename Response>
  Task<Answer<Response>> Ask(Session& session, const google::protobuf::Message& request,
                             absl::Duration timeout = kCallTimeout) const {
    const Service executor = services_.executor.At(session.executor());
    auto response = co_await executor.client().Call<Response>(request, timeout);
    if (response.ok()) co_return *std::move(response);
    co_return std::unexpected(co_await Explain(session, request, response.status()));
  }

  // What to tell the caller of a call to its executor that failed.
  Task<Problem> Explain(Session& session, const google::protobuf::Message& request,
                        absl::Status failure) const;

  const Services& services() const { return services_; }

 private:
  const Services& services_;
};

// Refuses with the 410 that says what became of a session, unless it is active.
Answer<> CheckActive(const Session& session);

inline bool HasSandbox(const Session& session) {
  return session.sandbox_plan() != session::v1::SANDBOX_PLAN_UNSPECIFIED;
}

// Whose policy decides a call in the session: the caller's key, or else the session's owner.
job::v1::Caller ActingCaller(const job::v1::Caller& caller, const Session& session);

absl::Time ExpiryOf(const Session& session);
operations::SessionFacts FactsOf(const Session& session);

}  // namespace tollbox::gateway
