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

enum class LauncherKind {
  kNamespaces,
  kNamespacesWithoutCgroups,
  kNamespacesInOciImage,
  kZygote,
  kZygoteWithoutCgroups,
  kGvisor,
  kGvisorWithoutCgroups,
  kGvisorInOciImage
};
// With cgroups if this user can have them.
LauncherKind GvisorKind();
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
  void Restart(Capacity capacity, Outbound outbound = {});
  // Replaces the launcher by one that finds its programs there, and may have disks.
  void UseLibexec(const std::filesystem::path& libexec,
                  const std::filesystem::path& disk_folder = {});
  static bool gvisor() { return GetParam() >= LauncherKind::kGvisor; }
  static bool zygote() { return !gvisor() && GetParam() >= LauncherKind::kZygote; }
  // Whether Debian, from an OCI archive, stands in for the default image.
  static bool in_oci_image() {
    return GetParam() == LauncherKind::kNamespacesInOciImage ||
           GetParam() == LauncherKind::kGvisorInOciImage;
  }
  // A sandbox of the test's own, which lasts for more than one command.
  Booted Boot();
  void ExpectNothingLeft();

  static JobRequest RequestFor(job::v1::Job job, absl::Duration queue_timeout = kPatience);
  absl::StatusOr<Outcome> TryRun(job::v1::Job job);
  Outcome Run(job::v1::Job job) { return test::Must(TryRun(std::move(job))); }
  Pending Start(job::v1::Job job);
  // The standard output of a script that must succeed.
  std::string OutputOf(const std::string& script);

  telemetry::Registry registry_;
  Metrics metrics_{.registry = registry_};
  std::unique_ptr<Images> images_ = test::Must(Images::Open({.prefix = BuildFolder()}));
  std::unique_ptr<cgroups::Tree> cgroups_;
  std::optional<Launchers> launchers_;
  // For the sandboxes that a test starts by itself.
  Scope guests_;
  std::optional<Executor> executor_;
};

}  // namespace tollbox::executor

#define FOR_LAUNCHERS(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(__VA_ARGS__), NameOf)
// gVisor without cgroups differs only in how it is measured, which is left to the tests of limits.
#define FOR_EACH_LAUNCHER(Suite)                                                           \
  FOR_LAUNCHERS(Suite, LauncherKind::kNamespaces, LauncherKind::kNamespacesWithoutCgroups, \
                GvisorKind())
