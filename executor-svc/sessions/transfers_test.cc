#include <random>

#include "executor-svc/launchers/bubblewrap/bubblewrap_launcher.h"
#include "executor-svc/launchers/bubblewrap/disk.h"
#include "executor-svc/testing/session_fixture.h"

namespace tollbox::executor {
namespace {

using namespace sandbox::v1;
using absl::StatusCode;
using test::FailsWith;
using test::Must;

class SessionFiles : public SessionFixture {
 protected:
  absl::Status Remove(const std::string& path) {
    auto request = Addressed<RemoveFileRequest>();
    request.set_reservation_id("removal");
    request.set_path(path);
    return SyncWait(service_->RemoveFile(request)).status();
  }
  // Its files may hold more than its memory.
  void OpenLarger() {
    Use("larger");
    OpenSessionRequest request = OpenRequest();
    request.mutable_limits()->set_memory_bytes(64 << 20);
    request.mutable_limits()->set_disk_bytes(160 << 20);
    request.set_files_apart(true);
    ASSERT_OK(Open(request));
    Renew();
  }
  int64_t AdmittedMebibytes() {
    const auto bytes = static_cast<int64_t>(metrics_.memory_admitted.Value());
    return (bytes - launchers_->preferred().own_memory_bytes()) >> 20;
  }
};

TEST_P(SessionFiles, HoldAnyBytes) {
  std::mt19937 random(6);
  std::string bytes(9 * guest::kChunkBytes, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (const size_t size : {bytes.size(), guest::kChunkBytes + 1, size_t{0}}) {
    EXPECT_EQ(Must(Write("a/b c/€", bytes.substr(0, size))).size(), size);
    EXPECT_EQ(Must(Read("a/b c/€")).content(), bytes.substr(0, size));
  }
  Must(Write("parts", "abc", /*append=*/true));
  EXPECT_EQ(Must(Write("parts", "def", /*append=*/true)).size(), 6);
  EXPECT_EQ(Must(Read("parts", 2, 3)).content(), "cde");
  EXPECT_EQ(Must(Read("parts", 9)).content(), "");
  EXPECT_THAT(Read("absent"), FailsWith(StatusCode::kNotFound, "does not exist"));

  Print("truncate -s 33M big; mkdir many; cd many; touch {1000..3001}");
  EXPECT_EQ(Must(Read("big")).content().size(), 33 << 20);
  const ReadFileResponse many = Must(Read("many"));
  EXPECT_TRUE(many.truncated());
  ASSERT_EQ(many.children_size(), guest::kMaxListed);
  EXPECT_EQ(many.children(1999).name(), "2999");
}

TEST_P(SessionFiles, ChangeOnlyOnceAllOfAnUploadHasCome) {
  WriteFileRequest first = WriteRequest("run", "echo ");
  first.mutable_file()->set_mode(0755);
  first.set_more(true);
  WriteFileRequest last;
  last.mutable_file()->set_content("whole");
  EXPECT_EQ(Must(SyncWait(service_->WriteFile(first, ReaderOf<WriteFileRequest>({last})))).size(),
            10);
  EXPECT_THAT(SyncWait(service_->WriteFile(first, ReaderOf<WriteFileRequest>({}))),
              FailsWith(StatusCode::kCancelled, "cut off"));
  EXPECT_FALSE(session()->activity().busy);
  EXPECT_EQ(Print("./run; ls -A"), "whole\nrun\n");
  EXPECT_EQ(Must(Read("run")).entry().mode(), 0755);
}

TEST_P(SessionFiles, FollowLinksOnlyWithinTheThreeFolders) {
  Print(
      "echo a >/tmp/a; ln -s /tmp/a file; ln -s ~ home; ln -s /etc out; ln -s /dev/shm/x loose; ln "
      "-s loop loop; mkfifo pipe");
  EXPECT_EQ(Must(Read("file")).content(), "a\n");
  EXPECT_OK(Write("home/b", "b"));
  EXPECT_EQ(Must(Read("/home/user/b")).content(), "b");
  for (const char* path :
       {"out", "out/passwd", "loose", "loop", "pipe", "../tmp/a", "/etc/passwd"}) {
    EXPECT_THAT(Read(path), FailsWith(StatusCode::kInvalidArgument, path));
    EXPECT_THAT(Write(path, "x"), FailsWith(StatusCode::kInvalidArgument, path));
    EXPECT_THAT(Write(path, "x", /*append=*/true), FailsWith(StatusCode::kInvalidArgument, path));
  }
  const ReadFileResponse workspace = Must(Read(""));
  ASSERT_EQ(workspace.children_size(), 6);
  EXPECT_EQ(workspace.children(0).type(), ENTRY_TYPE_LINK);
}

TEST_P(SessionFiles, ARemovalTakesAFolderWholeAndALinkAlone) {
  Print(
      "mkdir -p kept gone/below; touch kept/a gone/below/b; ln -s kept link; ln -s ../kept "
      "gone/link");
  EXPECT_OK(Remove("gone"));
  EXPECT_OK(Remove("link"));
  EXPECT_THAT(Remove("gone"), FailsWith(StatusCode::kNotFound, "does not exist"));
  EXPECT_THAT(Remove("/tmp"), FailsWith(StatusCode::kInvalidArgument, "only what it holds"));
  EXPECT_EQ(Print("echo * */*"), "kept kept/a\n");
}

TEST_P(SessionFiles, OfALargerSessionAddToItsMemoryWhereThereAreNoDisks) {
  Close();
  OpenLarger();
  EXPECT_FALSE(executor_->Describe({}).has_disks());
  EXPECT_EQ(AdmittedMebibytes(), 64 + 160);
  Print("dd if=/dev/zero of=big bs=1M count=130");
}

TEST_P(SessionFiles, OfALargerSessionAreOnADiskThatLeavesNoTrace) {
  const test::TemporaryFolder folder;
  const auto disks = PrepareDiskFolder(folder.path() / "disks", kDefaultSandboxUid);
  if (!disks.ok()) GTEST_SKIP() << "There are no disks here: " << disks.status().message();
  UseLibexec(BuildFolder() / "libexec", *disks);
  Restart({.sessions = 1});
  OpenLarger();
  EXPECT_TRUE(executor_->Describe({}).has_disks());
  EXPECT_EQ(AdmittedMebibytes(), 64);

  Print("dd if=/dev/zero of=big bs=1M count=130");
  EXPECT_OK(Write("/home/user/small", "text"));
  EXPECT_EQ(Print("cat ~/small; ls -A /tmp"), "text");
  EXPECT_THAT(Do("dd if=/dev/zero of=more bs=1M count=60").standard_error(),
              testing::HasSubstr("No space left"));
  EXPECT_TRUE(std::filesystem::is_empty(*disks));
  Close();
}

FOR_EACH_LAUNCHER(SessionFiles);

}  // namespace
}  // namespace tollbox::executor
