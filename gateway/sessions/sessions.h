#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/async/periodic.h"
#include "common/async/scope.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/sessions/driver.h"
#include "gateway/sessions/feed.h"
#include "gateway/sessions/files.h"
#include "gateway/sessions/session_client.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::gateway {

// Who asks for something that is no job, and in which session.
struct SessionAccess {
  Origin origin;
  job::v1::Caller caller;
  SessionRef session;
};

// All that a door can do with sessions. It stores nothing. Every second it also takes its share of
// the patrol, which expires sessions, closes their sandboxes and refunds lost time. Thread-safe.
//
// These refusals are free, and no offer comes before them unless only a payment names the caller:
//   404 no_active_sandbox  the caller has none, and named none
//   404 not_found          the id or the token is wrong
//   403 denied             the session is another key's
//   410 session_expired, session_stopped, session_lost or session_killed
class Sessions {
 public:
  Sessions(Pipeline& pipeline, const Services& services, Scope& scope)
      : pipeline_(pipeline), scope_(scope), client_(services) {}

  // Qualifies and runs sandbox_start, sandbox_extend or sandbox_exec. The door fills in the request
  // as for any job, up to Qualify. A start's reply has `sessionToken` among its private fields.
  Task<Answer<Reply>> Run(Request request, SessionRef session, Driver driver = nullptr);
  // The same, with a command's output as it is written.
  std::shared_ptr<Feed> Stream(Request request, SessionRef session);
  // For a Driver: runs sandbox_exec with these arguments as a free job of its own, which the policy
  // decides and the log records.
  Task<Answer<Reply>> RunChild(const Request& parent, const ParentJob& task, json::Value arguments);

  // In whatever state it is. An active one has been seen alive, if its executor answers.
  Task<Answer<Session>> Get(SessionAccess access);
  // The active sessions of the caller's key.
  Task<Answer<std::vector<Session>>> List(job::v1::Caller caller);
  // One that has ended already is no error.
  Task<Answer<Session>> Stop(SessionAccess access);

  // These take a path as people write it. A write gives the whole file's size.
  Task<Answer<int64_t>> WriteFile(SessionAccess access, Upload upload);
  Task<Answer<std::shared_ptr<Download>>> OpenFile(SessionAccess access,
                                                   sandbox::v1::ReadFileRequest request);
  // For a door whose reply is one message. It first waits for room for that many copies.
  Task<Answer<sandbox::v1::ReadFileResponse>> ReadFile(SessionAccess access,
                                                       sandbox::v1::ReadFileRequest request,
                                                       int64_t copies);
  // Polls or kills a command. It waits for at most 50 seconds.
  Task<Answer<sandbox::v1::ReadCommandResponse>> ReadCommand(
      SessionAccess access, sandbox::v1::ReadCommandRequest request);

  // For the operator, who needs no token.
  const SessionClient& client() const { return client_; }

 private:
  absl::Duration Patrol();
  Task<Answer<Reply>> RunJob(Request request, SessionRef session, Driver driver, Feed* feed);
  Task<> FeedJob(Request request, SessionRef session, std::shared_ptr<Feed> feed);
  // Finds an active session, and asks the policy.
  Task<Answer<Session>> Enter(const SessionAccess& access, const operations::Operation& operation,
                              json::Value arguments);

  Pipeline& pipeline_;
  Scope& scope_;
  SessionClient client_;
  // For the thread below. Until iam-svc first answers it may be starting, which is no news.
  bool patrol_failing_ = true;
  Periodic patrol_{[this] { return Patrol(); }};
};

}  // namespace tollbox::gateway
