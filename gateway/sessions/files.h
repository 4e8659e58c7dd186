#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/rpc/client/client.h"
#include "gateway/sessions/session_client.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

// A session's files on their way between a door and the executor. They move a piece at a time, and
// the next is read only when the last has gone.
namespace tollbox::gateway {

// What to write. `path` is as people write it.
struct Upload {
  std::string path;
  bool append = false;
  std::string content;
  // If `content` is only the start: gives each further piece, and then an empty one.
  std::function<Task<Answer<std::string>>()> rest;
  // With `rest`, the size that the policy is told.
  size_t bytes = 0;
};

// A file that is being read, or a folder's listing. Dropping it ends the transfer.
class Download {
 public:
  // REQUIRES: the request's path is relative to the workspace.
  static Task<Answer<std::shared_ptr<Download>>> Start(const SessionClient& client, Session session,
                                                       sandbox::v1::ReadFileRequest request);
  Download(const SessionClient& client, Session session, sandbox::v1::ReadFileRequest request,
           rpc::Stream stream)
      : client_(client),
        session_(std::move(session)),
        request_(std::move(request)),
        stream_(std::move(stream)) {}

  // What the path names, and a folder's children.
  const sandbox::v1::ReadFileResponse& found() const { return found_; }
  const Session& session() const { return session_; }
  // How many bytes will come, unless the file shrinks.
  int64_t bytes() const;

  // The next piece, and at the end an empty one.
  Task<Answer<std::string>> Next();

 private:
  // False at the end.
  Task<Answer<bool>> Receive(sandbox::v1::ReadFileResponse& message);

  const SessionClient& client_;
  Session session_;
  const sandbox::v1::ReadFileRequest request_;
  rpc::Stream stream_;
  // Its content is the first piece, until that is taken.
  sandbox::v1::ReadFileResponse found_;
};

}  // namespace tollbox::gateway
