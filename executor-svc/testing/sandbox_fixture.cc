#include "executor-svc/testing/sandbox_fixture.h"

#include <sys/wait.h>

#include "common/process/privileges.h"
#include "executor-svc/launchers/cgroups/control_files.h"
#include "executor-svc/launchers/namespaces/namespaces_launcher.h"

namespace tollbox::executor {

std::string NameOf(const testing::TestParamInfo<LauncherKind>& info) {
  return info.param == LauncherKind::kNamespaces ? "namespaces" : "namespaces_without_cgroups";
}

void SandboxFixture::SetUp() {
  if (GetParam() == LauncherKind::kNamespaces) {
    absl::StatusOr<std::unique_ptr<cgroups::Tree>> tree = cgroups::Tree::Create();
    if (!tree.ok() && !process::IsRoot()) GTEST_SKIP() << tree.status().message();
    cgroups_ = test::Must(std::move(tree));
  }
  launcher_ = test::Must(
      NewNamespacesLauncher({.libexec = BuildFolder() / "libexec", .cgroups = cgroups_.get()}));
  Restart({.slots = 4, .queue = 64});
}

void SandboxFixture::TearDown() {
  EXPECT_TRUE(Eventually([&] { return metrics_.slots_in_use.Value() == 0; }));
  EXPECT_EQ(metrics_.queued.Value(), 0);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a child process is left";
  if (!cgroups_) return;
  for (const std::filesystem::path& folder : cgroups_->layout().Folders()) {
    EXPECT_THAT(cgroups::Children(folder), testing::IsEmpty());
  }
}

void SandboxFixture::Restart(Capacity capacity) {
  executor_.emplace(*launcher_, images_, capacity, metrics_);
}

Order SandboxFixture::OrderFor(job::v1::Job job, absl::Duration queue_timeout) {
  return {.job_id = "test", .job = std::move(job), .queue_timeout = queue_timeout};
}

absl::StatusOr<job::v1::Outcome> SandboxFixture::TryRun(job::v1::Job job) {
  return SyncWait(executor_->Run(OrderFor(std::move(job))));
}

SandboxFixture::Pending SandboxFixture::Start(job::v1::Job job) {
  std::stop_source stop;
  Order order = OrderFor(std::move(job));
  order.cancelled = stop.get_token();
  auto promise = std::make_shared<std::promise<absl::StatusOr<Outcome>>>();
  std::future<absl::StatusOr<Outcome>> result = promise->get_future();
  Spawn(executor_->Run(std::move(order)),
        [promise](absl::StatusOr<Outcome> outcome) { promise->set_value(std::move(outcome)); });
  return {std::move(stop), std::move(result)};
}

std::string SandboxFixture::OutputOf(const std::string& script) {
  const Outcome outcome = Run(Shell(script));
  EXPECT_EQ(outcome.exit_code(), 0) << script << "\n" << outcome.standard_error();
  return outcome.standard_output();
}

}  // namespace tollbox::executor
