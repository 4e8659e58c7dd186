#pragma once

#include <gtest/gtest.h>

#include <future>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "common/testing/support.h"
#include "executor-svc/executor.h"
#include "executor-svc/launchers/cgroups/tree.h"
#include "executor-svc/testing/jobs.h"

namespace tollbox::executor {

enum class LauncherKind { kNamespaces, kNamespacesWithoutCgroups };
std::string NameOf(const testing::TestParamInfo<LauncherKind>& info);

// An executor on the real kernel. After each test it checks that no sandbox has left a child
// process, a cgroup or a slot behind.
class SandboxFixture : public testing::TestWithParam<LauncherKind> {
 protected:
  using Outcome = job::v1::Outcome;

  // A job under way. Dropping it cancels the job.
  struct Pending {
    ~Pending() { stop.request_stop(); }
    std::stop_source stop;
    std::future<absl::StatusOr<Outcome>> result;
  };

  void SetUp() override;
  void TearDown() override;
  void Restart(Capacity capacity);

  static Order OrderFor(job::v1::Job job, absl::Duration queue_timeout = kPatience);
  absl::StatusOr<Outcome> TryRun(job::v1::Job job);
  Outcome Run(job::v1::Job job) { return test::Must(TryRun(std::move(job))); }
  Pending Start(job::v1::Job job);
  // The standard output of a script that must succeed.
  std::string OutputOf(const std::string& script);

  telemetry::Registry registry_;
  Metrics metrics_{.registry = registry_};
  const Images images_ = test::Must(Images::Load(BuildFolder() / "share/images"));
  std::unique_ptr<cgroups::Tree> cgroups_;
  std::unique_ptr<Launcher> launcher_;
  std::optional<Executor> executor_;
};

}  // namespace tollbox::executor

#define FOR_EACH_LAUNCHER(Suite) \
  INSTANTIATE_TEST_SUITE_P(      \
      , Suite,                   \
      testing::Values(LauncherKind::kNamespaces, LauncherKind::kNamespacesWithoutCgroups), NameOf)
