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
  // Gives the next of something each time that it is called.
  template <typename T>
  using Source = std::function<Task<Answer<T>>()>;
  // Gives a command's next output, which may be none, until the view has `running: false`.
  using Follower = Source<json::Value>;
  // Gives a tar's next piece, and at the end an empty one.
  using Pieces = Source<std::string>;
  struct Archive {
    int64_t bytes = 0;
    Pieces next;
  };

  Sessions(Pipeline& pipeline, const SessionClient& client, const PortSettings& ports)
      : pipeline_(pipeline), client_(client), ports_(ports) {}

  // Qualifies and runs one of the jobs of sessions. The door fills in the request as for any job,
  // up to Qualify. A start's reply has `sessionToken` among its private fields.
  Task<Answer<Reply>> Run(Request request, SessionRef session, Driver driver = nullptr);
  // The same for a start, whose request must have its own `issue_secrets`.
  Task<Answer<Reply>> Start(Request request, session::v1::SdkOptions sdk);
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
  // The same, with the output's own bytes.
  Task<Answer<Source<sandbox::v1::ReadCommandResponse>>> FollowOutput(
      SessionAccess access, sandbox::v1::ReadCommandRequest request);
  View ControlCommand(SessionAccess access, std::string command_id, const Control& control,
                      json::Value arguments);
  // Ends every Follower within seconds, since none would end by itself.
  void StopFollowing() { following_ = false; }
  bool is_following() const { return following_; }

  // These take a path as people write it.
  View WriteFile(SessionAccess access, Upload upload);
  View RemoveFile(SessionAccess access, std::string written);
  Task<Answer<sandbox::v1::Entry>> StatFile(SessionAccess access, std::string written);
  // Refuses with 409 `already_exists` if it does.
  Task<Answer<sandbox::v1::Entry>> MakeFolder(SessionAccess access, std::string written);
  Task<Answer<sandbox::v1::Entry>> MoveFile(SessionAccess access, std::string written,
                                            std::string written_destination);
  // Gives the id by which the session's executor knows the watch.
  Task<Answer<std::string>> StartWatch(SessionAccess access, std::string written, bool recursive);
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
  // Takes the first now, so that its refusal can have a status of its own.
  template <typename T>
  static Task<Answer<Source<T>>> ReadAhead(Source<T> next) {
    Answer<T> first = co_await next();
    CO_RETURN_IF_REFUSED(first);
    co_return std::bind_front(TakeNext<T>, std::make_shared<std::optional<T>>(*std::move(first)),
                              std::move(next));
  }
  template <typename T>
  static Task<Answer<T>> TakeNext(std::shared_ptr<std::optional<T>> first, Source<T> next) {
    if (*first) co_return *std::exchange(*first, std::nullopt);
    co_return co_await next();
  }

  Task<Answer<Session>> FindOpen(const SessionAccess& access) const;
  Task<Answer<>> Permit(const SessionAccess& access, const Session& session,
                        const operations::Operation& operation, json::Value arguments);
  // Both of those.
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
