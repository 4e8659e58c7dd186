#include <absl/strings/escaping.h>

#include "cli/run/job.h"
#include "cli/run/workspace.h"
#include "common/files/files.h"
#include "common/testing/support.h"
#include "libs/crypto/crypto.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;

auto Refused(const char* text) { return FailsWith(absl::StatusCode::kInvalidArgument, text); }

json::Value Artifact(std::string_view path, std::string_view content) {
  return json::Object{{"path", path},
                      {"contentBase64", absl::Base64Escape(content)},
                      {"sha256", absl::BytesToHexString(crypto::Sha256({content}))}};
}

class RunTest : public testing::Test {
 protected:
  RunTest() {
    fs::create_directories(folder_.path() / "here/lib/.git");
    fs::current_path(folder_.path() / "here");
  }
  ~RunTest() override { fs::current_path(before_); }

  std::string CommandFor(const std::string& name, std::string_view content) {
    folder_.Write("here/" + name, content);
    Job job;
    const absl::Status status = job.SetScript(Must(job.inputs.Add("./" + name)), {"a b"});
    return status.ok() ? job.command : std::string(status.message());
  }

  const fs::path before_ = fs::current_path();
  test::TemporaryFolder folder_;
};

TEST_F(RunTest, AFileKeepsItsPlaceAndAFolderLeavesItsSecrets) {
  for (const char* name : {"outside.csv", "here/lib/a.py", "here/lib/.env", "here/lib/.git/x"}) {
    folder_.Write(name, name);
  }
  fs::create_symlink(folder_.path() / "outside.csv", "lib/link");
  Inputs inputs;
  EXPECT_EQ(Must(inputs.Add(fs::current_path() / "lib/a.py")), "lib/a.py");
  EXPECT_EQ(Must(inputs.Add("../outside.csv")), "outside.csv");
  for (const char* folder : {"lib/", "."}) EXPECT_OK(inputs.Add(folder));
  EXPECT_THAT(inputs.files(), testing::ElementsAre(testing::Pair("lib/a.py", "here/lib/a.py"),
                                                   testing::Pair("outside.csv", "outside.csv")));
  folder_.Write("here/outside.csv", "another");
  EXPECT_THAT(inputs.Add("outside.csv"), Refused("two different files"));
}

TEST_F(RunTest, InputIsBounded) {
  EXPECT_THAT(Inputs().Add("/dev/zero"), Refused("passes 1 MiB"));
  EXPECT_THAT(Inputs().Add("absent"), Refused("No such file"));
  for (int i = 0; i < 33; ++i) folder_.Write("here/lib/" + std::to_string(i), "");
  EXPECT_THAT(Inputs().Add("lib"), Refused("at most 32 files"));
}

TEST_F(RunTest, TheNameOrTheFirstLineSaysWhatRunsAScript) {
  EXPECT_EQ(CommandFor("my job.PY", ""), "python3 'my job.PY' 'a b'");
  EXPECT_EQ(CommandFor("-x.mjs", ""), "node ./-x.mjs 'a b'");
  EXPECT_EQ(CommandFor("tool", "#!/usr/local/bin/python3 -u\r\n"), "python3 -u tool 'a b'");
  EXPECT_EQ(CommandFor("other", "#! /usr/bin/env bash"), "env bash other 'a b'");
  EXPECT_THAT(CommandFor("notes.txt", "#!"), testing::HasSubstr("cannot tell what runs"));
}

TEST_F(RunTest, NoArtifactMayLeaveTheFolderOrReplaceAFileUnasked) {
  folder_.Write("here/mine", "mine");
  fs::create_directory_symlink(folder_.path(), "link");
  fs::create_symlink(folder_.path() / "absent", "dangling");
  for (const char* path : {"../x", "a/../../x", "/etc/x", ".", "", "lib/"}) {
    EXPECT_THAT(Artifacts::Plan({path}, ".", true), Refused("below the job's")) << path;
  }
  EXPECT_THAT(Artifacts::Plan({"link/x"}, ".", true), Refused("is a link"));
  EXPECT_THAT(Artifacts::Plan({"dangling"}, ".", true), Refused("is a link"));
  EXPECT_THAT(Artifacts::Plan({"lib"}, ".", true), Refused("not an ordinary file"));
  EXPECT_THAT(Artifacts::Plan({"mine/x"}, ".", true), Refused("not a folder"));
  EXPECT_THAT(Artifacts::Plan({"mine"}, ".", false), Refused("--force"));
  EXPECT_OK(Must(Artifacts::Plan({"mine"}, ".", true)).Save(Artifact("mine", "theirs")));
  EXPECT_EQ(Must(files::Read("mine")), "theirs");
}

TEST_F(RunTest, AReplyChoosesNothingButTheContent) {
  const Artifacts artifacts = Must(Artifacts::Plan({"/workspace/a/b.sh"}, "out", false));
  const auto lost = [](const char* text) { return FailsWith(absl::StatusCode::kDataLoss, text); };
  EXPECT_THAT(artifacts.Save(Artifact("../x", "")), lost("not asked for"));
  json::Value artifact = Artifact("a/b.sh", "x");
  artifact.Set("contentBase64", "eQ==");
  EXPECT_THAT(artifacts.Save(artifact), lost("digest"));
  EXPECT_FALSE(fs::exists("out"));

  artifact = Artifact("a/b.sh", "x");
  artifact.Set("filename", "../../.profile");
  EXPECT_EQ(Must(artifacts.Save(artifact)), "out/a/b.sh");
  EXPECT_EQ(fs::status("out/a/b.sh").permissions() & fs::perms::owner_exec, fs::perms::none);
}

TEST(Outcome, AReplyWithNoExitCodeIsNoSuccess) {
  for (const char* reply : {"null", "{}", R"({"exitCode": 256})", R"({"exitCode": "0"})"}) {
    EXPECT_FALSE(Outcome::Read(Must(json::Parse(reply))).ok()) << reply;
  }
}

}  // namespace
}  // namespace tollbox::cli
