#include "iam-svc/policies/rule_set.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cstdlib>

#include "common/files/files.h"
#include "common/telemetry/log.h"
#include "libs/policy/parse/parse.h"
#include "operations/catalog/policy_view.h"

namespace tollbox::iam {
namespace {

using operations::PolicyTools;

absl::StatusOr<std::string> ReadSecret(const std::filesystem::path& folder, std::string_view kind,
                                       const std::string& name) {
  std::string content;
  if (kind == "file") {
    ABSL_ASSIGN_OR_RETURN(content, files::Read(folder / name));
  } else if (const char* value = std::getenv(name.c_str())) {
    content = value;
  }
  std::string secret(absl::StripAsciiWhitespace(absl::StripPrefix(content, "\xEF\xBB\xBF")));
  if (secret.empty()) return absl::NotFoundError(name + " is empty or not set");
  return secret;
}

}  // namespace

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

RuleSet::RuleSet(Metrics& metrics)
    : metrics_(metrics),
      policies_{{"", std::make_shared<policy::Policy>()}},
      checks_(std::make_shared<std::vector<policy::Check>>()) {}

absl::StatusOr<std::unique_ptr<RuleSet>> RuleSet::Open(const RuleFiles& files, Metrics& metrics) {
  std::unique_ptr<RuleSet> rules(new RuleSet(metrics));
  const auto watch_policy = [&](const std::string& name, const std::string& file) {
    rules->files_.emplace_back(file,
                               std::bind_front(&RuleSet::AdoptPolicy, rules.get(), name, file));
  };
  if (files.policy) watch_policy("", *files.policy);
  for (const std::filesystem::path& file : files.key_policies) watch_policy(file, file);
  if (files.checks) {
    rules->files_.emplace_back(*files.checks,
                               std::bind_front(&RuleSet::AdoptChecks, rules.get(), *files.checks));
  }
  for (WatchedFile& file : rules->files_) ABSL_RETURN_IF_ERROR(file.Load());
  return rules;
}

void RuleSet::Reload() {
  for (WatchedFile& file : files_) {
    if (!file.Poll()) continue;
    metrics_.reloads[file.status().ok() ? ReloadResult::kLoaded : ReloadResult::kRefused]
        .Increment();
    if (file.status().ok()) continue;
    log::Error("an edit was refused, and the rules before it stay in force",
               {{"error", file.status().message()}});
  }
  metrics_.refused_files.Set(static_cast<double>(
      std::ranges::count_if(files_, [](const WatchedFile& file) { return !file.status().ok(); })));
}

absl::StatusOr<std::shared_ptr<const policy::Policy>> RuleSet::PolicyOf(
    const job::v1::Caller& caller, postgres::Database& database) {
  const std::string& name = caller.policy();
  if (std::shared_ptr<const policy::Policy> known = Find(name)) return known;
  const auto select = [&](postgres::Transaction& transaction) {
    return transaction.Query("SELECT text FROM policies WHERE digest = $1", {name});
  };
  ABSL_ASSIGN_OR_RETURN(const std::vector<postgres::Row> rows, database.Transact(select));
  const absl::Status adopted = rows.empty() ? absl::NotFoundError("this replica does not have it")
                                            : AdoptPolicy(name, name, rows[0].Text("text"));
  if (adopted.ok()) return Find(name);
  return absl::InternalError(absl::StrCat("the policy ", name, " of ", caller.key_id(),
                                          " is not usable: ", adopted.message()));
}

std::shared_ptr<const std::vector<policy::Check>> RuleSet::checks() const {
  const absl::MutexLock lock(mutex_);
  return checks_;
}

absl::Status RuleSet::AdoptPolicy(const std::string& name, const std::string& file_name,
                                  std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(policy::Policy policy, policy::Parse(file_name, bytes, PolicyTools()));
  log::Info("policy loaded", {{"file", file_name}, {"digest", policy.digest}});
  for (const std::string& warning : policy::Warnings(policy, PolicyTools())) {
    log::Warning(warning, {{"file", file_name}});
  }
  const absl::MutexLock lock(mutex_);
  policies_[name] = std::make_shared<policy::Policy>(std::move(policy));
  return absl::OkStatus();
}

absl::Status RuleSet::AdoptChecks(const std::filesystem::path& file, std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(std::vector<policy::Check> checks,
                        policy::ParseChecks(file.native(), bytes, PolicyTools(),
                                            std::bind_front(ReadSecret, file.parent_path())));
  log::Info("checks loaded", {{"file", file.native()}, {"count", checks.size()}});
  const absl::MutexLock lock(mutex_);
  checks_ = std::make_shared<std::vector<policy::Check>>(std::move(checks));
  return absl::OkStatus();
}

std::shared_ptr<const policy::Policy> RuleSet::Find(const std::string& name) const {
  const absl::MutexLock lock(mutex_);
  const auto found = policies_.find(name);
  return found == policies_.end() ? nullptr : found->second;
}

absl::StatusOr<std::string> StorePolicy(postgres::Transaction& transaction,
                                        const v1::PolicyFile& file) {
  ABSL_ASSIGN_OR_RETURN(const policy::Policy policy,
                        policy::Parse(file.name(), file.content(), PolicyTools()));
  transaction.Execute("INSERT INTO policies (digest, text) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                      {policy.digest, policy.text});
  return policy.digest;
}

}  // namespace tollbox::iam
