#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/postgres/database.h"
#include "iam-svc/telemetry/metrics.h"
#include "libs/policy/check.h"
#include "libs/policy/policy.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::iam {

// A file whose edits are taken up while the service runs. It compares content, so it also follows
// editors that rename, and mounts that swap a link. For one thread.
class WatchedFile {
 public:
  // Puts the content in force, or says what is wrong with it and changes nothing.
  using Adopt = std::function<absl::Status(std::string_view bytes)>;

  WatchedFile(std::filesystem::path path, Adopt adopt)
      : path_(std::move(path)), adopt_(std::move(adopt)) {}

  // InvalidArgument: it cannot be read, or was not adopted.
  absl::Status Load();
  // Loads an edit once two calls in a row have seen it, since half of a file may well be valid.
  // Says whether it tried.
  bool Poll();

  // Of the latest try.
  const absl::Status& status() const { return status_; }
  const std::filesystem::path& path() const { return path_; }

 private:
  void Try();

  std::filesystem::path path_;
  Adopt adopt_;
  absl::StatusOr<std::string> seen_;
  absl::StatusOr<std::string> tried_;
  absl::Status status_;
};

struct RuleFiles {
  // For callers whose key has no policy of its own.
  std::optional<std::filesystem::path> policy;
  std::set<std::filesystem::path> key_policies;
  std::optional<std::filesystem::path> checks;
};

// The policies and outside checks in force. Safe to read from any thread while one reloads.
class RuleSet {
 public:
  // InvalidArgument gives the file and line of the first fault.
  static absl::StatusOr<std::unique_ptr<RuleSet>> Open(const RuleFiles& files, Metrics& metrics);

  // Takes up edits. A bad one is logged, and leaves what it would have replaced in force.
  void Reload();

  // It blocks the first time that it meets a stored policy. There is no fallback: a policy that
  // cannot be found or read is an error.
  absl::StatusOr<std::shared_ptr<const policy::Policy>> PolicyOf(const job::v1::Caller& caller,
                                                                 postgres::Database& database);
  // Null unless it is loaded already.
  std::shared_ptr<const policy::Policy> Find(const std::string& name) const;
  std::shared_ptr<const std::vector<policy::Check>> checks() const;

 private:
  explicit RuleSet(Metrics& metrics);

  absl::Status AdoptPolicy(const std::string& name, const std::string& file_name,
                           std::string_view bytes);
  absl::Status AdoptChecks(const std::filesystem::path& file, std::string_view bytes);

  Metrics& metrics_;
  std::vector<WatchedFile> files_;
  mutable absl::Mutex mutex_;
  // By what Caller.policy calls them.
  std::map<std::string, std::shared_ptr<const policy::Policy>> policies_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const std::vector<policy::Check>> checks_ ABSL_GUARDED_BY(mutex_);
};

// Checks a key's own policy and stores it for every replica. Gives its name, for Caller.policy.
absl::StatusOr<std::string> StorePolicy(postgres::Transaction& transaction,
                                        const v1::PolicyFile& file);

}  // namespace tollbox::iam
