#include "executor-svc/testing/sandbox_fixture.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/process/privileges.h"
#include "executor-svc/images/image_build.h"
#include "executor-svc/launchers/cgroups/control_files.h"
#include "executor-svc/launchers/gvisor/gvisor_launcher.h"
#include "executor-svc/launchers/namespaces/namespaces_launcher.h"
#include "executor-svc/launchers/zygote/zygote_launcher.h"

namespace tollbox::executor {
namespace {

std::filesystem::path FolderFrom(const char* script, const std::string& argument) {
  const std::filesystem::path scripts =
      std::filesystem::canonical(BuildFolder() / "libexec/provide-image").parent_path();
  return test::Must(BuildImage({scripts / script, argument}, {}, [](std::string_view) {}));
}

std::unique_ptr<Images> OpenWithOciDefault() {
  static const std::filesystem::path& image = *new std::filesystem::path(
      FolderFrom("pull-image", FolderFrom("test-image", "glibc") / "image.tar"));
  const test::TemporaryFolder prefix;
  std::filesystem::create_directories(prefix.path() / "share/images");
  std::filesystem::create_symlink(image, prefix.path() / "share/images/default");
  return test::Must(Images::Open({.prefix = prefix.path()}));
}

}  // namespace

LauncherKind GvisorKind() {
  return process::IsRoot() ? LauncherKind::kGvisor : LauncherKind::kGvisorWithoutCgroups;
}

std::string NameOf(const testing::TestParamInfo<LauncherKind>& info) {
  constexpr std::array kNames = {"namespaces",
                                 "namespaces_without_cgroups",
                                 "namespaces_in_oci_image",
                                 "zygote",
                                 "zygote_without_cgroups",
                                 "gvisor",
                                 "gvisor_without_cgroups",
                                 "gvisor_in_oci_image"};
  return kNames.at(static_cast<size_t>(info.param));
}

void SandboxFixture::SetUp() {
  // So that a process which outlives its sandbox becomes our child, and is found.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (GetParam() == LauncherKind::kNamespaces || GetParam() == LauncherKind::kZygote ||
      GetParam() == LauncherKind::kGvisor || (in_oci_image() && process::IsRoot())) {
    absl::StatusOr<std::unique_ptr<cgroups::Tree>> tree = cgroups::Tree::Create();
    if (!tree.ok() && !process::IsRoot()) GTEST_SKIP() << tree.status().message();
    cgroups_ = test::Must(std::move(tree));
  }
  if (in_oci_image() && !std::filesystem::exists("/usr/bin/apt-get"))
    GTEST_SKIP() << "The OCI image is made with apt-get.";
  if (in_oci_image()) images_ = OpenWithOciDefault();
  UseLibexec(BuildFolder() / "libexec");
}

void SandboxFixture::UseLibexec(const std::filesystem::path& libexec,
                                const std::filesystem::path& disk_folder) {
  executor_.reset();
  const LauncherOptions options = {
      .libexec = libexec, .cgroups = cgroups_.get(), .disk_folder = disk_folder};
  std::vector<std::unique_ptr<Launcher>> one;
  one.push_back(gvisor()   ? NewGvisorLauncher(options, libexec / "runsc")
                : zygote() ? NewZygoteLauncher(options)
                           : NewNamespacesLauncher(options));
  launchers_.emplace(std::move(one));
  Restart({.slots = 4, .queue = 64});
}

Booted SandboxFixture::Boot() {
  const Shape shape =
      Shape::For(Shell(""), launchers_->preferred(), images_->default_image(), /*network=*/false);
  return test::Must(Booted::Start(shape, nullptr, guests_));
}

void SandboxFixture::TearDown() {
  ExpectNothingLeft();
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

void SandboxFixture::ExpectNothingLeft() {
  EXPECT_TRUE(Eventually([&] { return metrics_.slots_in_use.Value() == 0; }));
  EXPECT_EQ(metrics_.queued.Value(), 0);
  // The pool goes with it.
  executor_.reset();
  guests_.Drain();
  EXPECT_EQ(metrics_.memory_admitted.Value(), 0);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a child process is left";
  if (!cgroups_) return;
  for (const std::filesystem::path& folder : cgroups_->layout().Folders()) {
    EXPECT_THAT(cgroups::Children(folder), testing::IsEmpty());
  }
}

void SandboxFixture::Restart(Capacity capacity, Outbound outbound) {
  executor_.emplace(*launchers_, *images_, capacity, metrics_, std::move(outbound));
}

JobRequest SandboxFixture::RequestFor(job::v1::Job job, absl::Duration queue_timeout) {
  return {.job_id = "test", .job = std::move(job), .queue_timeout = queue_timeout};
}

absl::StatusOr<job::v1::Outcome> SandboxFixture::TryRun(job::v1::Job job) {
  return SyncWait(executor_->Run(RequestFor(std::move(job))));
}

SandboxFixture::Pending SandboxFixture::Start(job::v1::Job job) {
  std::stop_source stop;
  JobRequest order = RequestFor(std::move(job));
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
