#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/rpc/client/client.h"
#include "gateway/sessions/client/session_client.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

// A session's files on their way between a door and the executor. They move a piece at a time, and
// the next is read only when the last has gone.
namespace tollbox::gateway {

// What to write. `path` is as people write it.
struct Upload {
  std::string path;
  bool append = false;
  // In octal. Empty leaves it as it is.
  std::string mode;
  std::string content;
  // If `content` is only the start: gives each further piece, and then an empty one.
  std::function<Task<Answer<std::string>>()> rest;
  // With `rest`, its whole size if that is known.
  std::optional<int64_t> bytes;
};

// A file or a folder, read at once.
struct WholeFile {
  sandbox::v1::ReadFileResponse read;
  // In its one spelling.
  std::string path;
  Session session;
};

// A file that is being read, or a folder's listing. Dropping it ends the transfer.
class Download {
 public:
  // REQUIRES: the request's path is in its one spelling.
  static Task<Answer<std::shared_ptr<Download>>> Start(const SessionClient& client,
                                                       Session& session,
                                                       sandbox::v1::ReadFileRequest request);
  Download(const SessionClient& client, Session session, sandbox::v1::ReadFileRequest request,
           rpc::Stream stream)
      : client_(client),
        session_(std::move(session)),
        request_(std::move(request)),
        stream_(std::move(stream)) {}

  // What the path names, and a folder's children.
  const sandbox::v1::ReadFileResponse& found() const { return found_; }
  const std::string& path() const { return request_.path(); }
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
