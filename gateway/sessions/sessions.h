#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "gateway/pipeline/pipeline.h"
#include "gateway/sessions/client/port_address.h"
#include "gateway/sessions/client/session_client.h"
#include "gateway/sessions/client/snapshots.h"
#include "gateway/sessions/controls.h"
#include "gateway/sessions/files.h"
#include "gateway/sessions/jobs/driver.h"

namespace tollbox::gateway {

// Who asks for something that is no job, and in which session.
struct SessionAccess {
  Origin origin;
  job::v1::Caller caller;
  SessionRef session;
};

// All that a door can do with sessions. It stores nothing, and each json::Value is one of views.h.
// Thread-safe.
//
// These refusals are free, and no offer comes before them unless only a payment names the caller:
//   404 no_active_sandbox  the caller has none, and named none
//   404 not_found          the id or the token is wrong
//   403 denied             the session is another key's
//   409 session_paused or session_rolled_back
//   410 session_expired, session_stopped, session_lost or session_killed
class Sessions {
 public:
  using View = Task<Answer<json::Value>>;
  // Gives a command's next output, which may be none, until the view has `running: false`.
  using Follower = std::function<View()>;
  // Gives a tar's next piece, and at the end an empty one.
  using Pieces = std::function<Task<Answer<std::string>>()>;
  struct Archive {
    int64_t bytes = 0;
    Pieces next;
  };

  Sessions(Pipeline& pipeline, const SessionClient& client, const PortSettings& ports)
      : pipeline_(pipeline), client_(client), ports_(ports) {}

  // Qualifies and runs one of the jobs of sessions. The door fills in the request as for any job,
  // up to Qualify. A start's reply has `sessionToken` among its private fields.
  Task<Answer<Reply>> Run(Request request, SessionRef session, Driver driver = nullptr);
  // For a Driver: runs sandbox_exec with these arguments as a free job of its own, which the policy
  // decides and the log records.
  Task<Answer<Reply>> RunChild(const Request& parent, const ParentJob& task, json::Value arguments);

  // The session itself, in whatever state it is. Each can be repeated.
  View Get(SessionAccess access);
  View Stop(SessionAccess access);
  View Pause(SessionAccess access);
  View Resume(SessionAccess access);
  // The open sessions of the caller's key.
  View List(SessionAccess access);
  View ClosePort(SessionAccess access, int64_t port);

  View ListCommands(SessionAccess access);
  // Polls or kills a command. It waits for at most 50 seconds.
  View ReadCommand(SessionAccess access, sandbox::v1::ReadCommandRequest request);
  Task<Answer<Follower>> FollowCommand(SessionAccess access,
                                       sandbox::v1::ReadCommandRequest request);
  View ControlCommand(SessionAccess access, std::string command_id, const Control& control,
                      json::Value arguments);
  // Ends every Follower within seconds, since none would end by itself.
  void StopFollowing() { following_ = false; }

  // These take a path as people write it.
  View WriteFile(SessionAccess access, Upload upload);
  View RemoveFile(SessionAccess access, std::string written);
  Task<Answer<std::shared_ptr<Download>>> OpenFile(SessionAccess access,
                                                   sandbox::v1::ReadFileRequest request);
  // For a door whose reply is one message. It first waits for room for that many copies.
  Task<Answer<WholeFile>> ReadFile(SessionAccess access, sandbox::v1::ReadFileRequest request,
                                   int64_t copies);

  View ListSnapshots(SessionAccess access);
  View GetSnapshot(SessionAccess access, std::string id);
  View DeleteSnapshot(SessionAccess access, std::string id);
  Task<Answer<Archive>> OpenSnapshot(SessionAccess access, std::string id);

 private:
  // Finds an open session, and asks the policy.
  Task<Answer<Session>> Enter(const SessionAccess& access, const operations::Operation& operation,
                              json::Value arguments = json::Object());
  Task<Answer<SnapshotScope>> ScopeOf(const SessionAccess& access);
  Task<Answer<Snapshot>> FindSnapshot(const SessionAccess& access, std::string id);

  Pipeline& pipeline_;
  const SessionClient& client_;
  const PortSettings& ports_;
  std::atomic<bool> following_ = true;
};

}  // namespace tollbox::gateway
