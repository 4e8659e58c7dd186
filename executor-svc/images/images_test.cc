#include "executor-svc/images/images.h"

#include <sys/stat.h>

#include "common/testing/support.h"
#include "executor-svc/runtimes/environment.h"
#include "executor-svc/testing/jobs.h"

namespace tollbox::executor {
namespace {

using absl::StatusCode;
using test::FailsWith;
using test::Must;

// Each test tells the build script how to end, by a file named "verdict".
class ImageStates : public testing::Test {
 protected:
  void SetUp() override {
    for (const std::string folder : {"share/images/default", "cached"}) {
      std::filesystem::create_directories(prefix_.path() / folder / "root");
      prefix_.Write(folder + "/digest", "sha256:" + std::string(64, '0'));
      prefix_.Write(folder + "/parts", "shell /bin/sh\n");
    }
    for (const char* folder : {"share/locks", "libexec"})
      std::filesystem::create_directories(prefix_.path() / folder);
    prefix_.Write("share/locks/image-data.lock", "numpy[version=2.1,build=a]\n");
    prefix_.Write("share/locks/image-data.in", "");
    const std::filesystem::path script = prefix_.Write("libexec/provide-image", R"(#!/bin/sh
      cd "$(dirname "$0")/.."
      [ "$1" != --if-built ] || [ -s verdict ] || exit 3
      printf '==> %s\n' Fetching 'Writing /a/private/folder' >&2
      until [ -s verdict ]; do sleep 0.01; done
      grep -q good verdict || { echo 'error: no room' >&2; exit 1; }
      echo "$PWD/cached")");
    chmod(script.c_str(), 0755);
  }

  static v1::ImageState DataIn(const Images& images) {
    v1::DescribeSandboxesResponse offer;
    images.Describe(offer);
    EXPECT_EQ(offer.images_size(), 2);
    return offer.images(0);
  }

  const test::TemporaryFolder prefix_;
};

TEST_F(ImageStates, TheFirstJobStartsTheBuildAndIsToldItsStep) {
  const auto images = Must(Images::Open({.prefix = prefix_.path(), .search_cache = true}));
  EXPECT_EQ(DataIn(*images).stage(), v1::IMAGE_STAGE_ABSENT);
  EXPECT_EQ(DataIn(*images).packages().at("numpy"), "2.1");

  EXPECT_THAT(SyncWait(images->Find("data", absl::ZeroDuration())),
              FailsWith(StatusCode::kResourceExhausted, "is being built"));
  EXPECT_TRUE(Eventually([&] { return DataIn(*images).progress() == "Fetching"; }));
  EXPECT_EQ(DataIn(*images).stage(), v1::IMAGE_STAGE_BUILDING);

  prefix_.Write("verdict", "good");
  EXPECT_EQ(Must(SyncWait(images->Find("data", kPatience)))->name, "data");
  EXPECT_THAT(DataIn(*images).parts(), testing::ElementsAre("shell"));

  const auto next = Must(Images::Open({.prefix = prefix_.path(), .search_cache = true}));
  EXPECT_EQ(DataIn(*next).stage(), v1::IMAGE_STAGE_READY);
}

TEST_F(ImageStates, OnlyTheOperatorLearnsWhyOneFailedAndCanRetryAtOnce) {
  prefix_.Write("verdict", "bad");
  const auto images = Must(Images::Open({.prefix = prefix_.path()}));
  const absl::Status failed = SyncWait(images->Find("data", kPatience)).status();
  EXPECT_THAT(failed, FailsWith(StatusCode::kUnavailable, "could not be built"));
  EXPECT_THAT(failed.message(), testing::Not(testing::HasSubstr("no room")));
  EXPECT_EQ(DataIn(*images).stage(), v1::IMAGE_STAGE_FAILED);
  EXPECT_THAT(DataIn(*images).problem(), testing::StartsWith("error: no room"));

  prefix_.Write("verdict", "good");
  EXPECT_THAT(images->Build("other"), FailsWith(StatusCode::kInvalidArgument, "data, default"));
  ASSERT_OK(images->Build("data"));
  EXPECT_OK(SyncWait(images->Find("data", kPatience)));
}

TEST(ImageVariables, GiveWayToTheJobAndTheSandboxButNotToOurDefaults) {
  const Image image = {
      .is_oci = true,
      .environment = {{"A", "image"}, {"HOME", "/root"}, {"PATH", "/opt/bin"}, {"B", "image"}}};
  job::v1::Command command;
  (*command.mutable_environment())["A"] = "job";
  const std::vector<std::string> variables = EnvironmentFor(command, image, /*network=*/true);
  EXPECT_THAT(variables, testing::IsSupersetOf({"A=job", "B=image", "HOME=/home/user",
                                                "PATH=/opt/bin", "LANG=C.UTF-8"}));
  EXPECT_THAT(variables, testing::Not(testing::Contains(testing::StartsWith("NODE_OPTIONS="))));
}

}  // namespace
}  // namespace tollbox::executor
