#include "iam-svc/policies/watched_file.h"

#include "common/files/files.h"

namespace tollbox::iam {

absl::Status WatchedFile::Load() {
  seen_ = files::Read(path_);
  Try();
  return status_;
}

bool WatchedFile::Poll() {
  const absl::StatusOr<std::string> before = std::exchange(seen_, files::Read(path_));
  if (seen_ != before || seen_ == tried_) return false;
  Try();
  return true;
}

void WatchedFile::Try() {
  tried_ = seen_;
  status_ = seen_.ok() ? adopt_(*seen_) : absl::InvalidArgumentError(seen_.status().message());
}

}  // namespace tollbox::iam
