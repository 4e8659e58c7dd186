#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <random>
#include <thread>

#include "cli/session/archive.h"
#include "cli/session/copy.h"
#include "cli/session/follow.h"
#include "cli/session/terminal.h"
#include "cli/session/token_file.h"
#include "common/files/files.h"
#include "common/testing/support.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

using absl::StatusCode;
using test::FailsWith;
using test::Must;

TEST(EventParser, GivesTheSameEventsWhereverTheStreamIsCut) {
  const std::string stream =
      "event: stdout\ndata: {\"text\": \"é\"}\n\n:\n\n"
      "id: 7\r\nevent:result\r\ndata: a\r\ndata:  b\r\n\r\nevent: cut\ndata: short\n";
  const std::vector<ServerEvent> expected = {
      {"stdout", R"({"text": "é"})"}, {}, {"result", "a\n b"}};
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    EventParser parser;
    std::vector<ServerEvent> events;
    for (size_t at = 0, size = 0; at < stream.size(); at += size) {
      size = random() % (round + 2);
      events.append_range(Must(parser.Add(stream.substr(at, size))));
    }
    ASSERT_EQ(events, expected) << round;
  }
}

TEST(EventParser, RefusesAnEventWithNoEnd) {
  EXPECT_THAT(EventParser().Add(std::string(9 << 20, 'x')),
              FailsWith(StatusCode::kDataLoss, "too large"));
}

TEST(EscapeFilter, ActsOnlyAtTheStartOfALine) {
  EXPECT_EQ(EscapeFilter().Filter("~."), std::nullopt);
  EXPECT_EQ(EscapeFilter().Filter("ls ~.\r~/bin/x\r~~.\r~\r"), "ls ~.\r~/bin/x\r~.\r~\r");
  EscapeFilter filter;
  EXPECT_EQ(filter.Filter("ls\r~"), "ls\r");
  EXPECT_EQ(filter.Filter("."), std::nullopt);
}

TEST(RemotePath, IsReadAsScpDoes) {
  for (const char* local : {"a", "./a:b", "/tmp/a:b", ""}) {
    EXPECT_FALSE(Must(RemotePath::Parse(local))) << local;
  }
  for (const auto& [word, expected] :
       std::map<std::string, std::string>{{":", "|/workspace|"},
                                          {"box:a/./b//", "box|/workspace/a/b|b"},
                                          {"box:a/.", "box|/workspace/a|"},
                                          {"box:a:b", "box|/workspace/a:b|a:b"},
                                          {":~", "|/home/user|"},
                                          {":~/.bashrc", "|/home/user/.bashrc|.bashrc"},
                                          {":~x", "|/workspace/~x|~x"},
                                          {":/tmp/a", "|/tmp/a|a"}}) {
    const RemotePath place = *Must(RemotePath::Parse(word));
    EXPECT_EQ(absl::StrCat(place.session, "|", place.path.native(), "|", place.name), expected);
  }
  EXPECT_EQ(Must(RemotePath::Parse(":a b?%é"))->Route(), "/files//workspace/a%20b%3F%25%C3%A9");
  EXPECT_THAT(RemotePath::Parse(":a/../../exec"), FailsWith(StatusCode::kInvalidArgument, ".."));
}

TEST(FormatSize, UsesTheLargestUnitThatFits) {
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(1536), "1.5 KiB");
  EXPECT_EQ(FormatSize(int64_t{5} << 30), "5.0 GiB");
}

class TokenFileTest : public testing::Test {
 protected:
  TokenFileTest() { setenv("XDG_STATE_HOME", state_.path().c_str(), 1); }
  ~TokenFileTest() override { unsetenv("XDG_STATE_HOME"); }

  absl::Status Add(const KeptSession& session) const {
    return Must(TokenFile::For(kUrl)).Update([&](Tokens& tokens) { tokens.AddSession(session); });
  }

  static constexpr char kUrl[] = "http://127.0.0.1:1";
  test::TemporaryFolder state_;
};

TEST_F(TokenFileTest, LosesNoTokenWhenStartsRaceForOneName) {
  std::vector<std::jthread> starts;
  for (int i = 0; i < 8; ++i) {
    starts.emplace_back([this, i] { EXPECT_OK(Add({"box", absl::StrCat("id", i), "token"})); });
  }
  starts.clear();
  const Tokens tokens = Must(Must(TokenFile::For(kUrl)).Read());
  ASSERT_EQ(tokens.sessions.size(), 8);
  EXPECT_EQ(tokens.FindSession("box"), &tokens.sessions.back());
  EXPECT_THAT(Must(Must(TokenFile::For("http://127.0.0.1:2")).Read()).sessions, testing::IsEmpty());
}

TEST_F(TokenFileTest, NeverReplacesAFileThatItCannotRead) {
  ASSERT_OK(Add({"box", "id", "token"}));
  const fs::path file = fs::directory_iterator(state_.path() / "tollbox")->path();
  ASSERT_OK(files::WriteAtomically(file, "{damaged"));
  EXPECT_THAT(Add({"other", "id2", "token"}), FailsWith(StatusCode::kDataLoss, "is damaged"));
  EXPECT_EQ(Must(files::Read(file)), "{damaged");
}

class UnpackTest : public testing::Test {
 protected:
  static constexpr char kFile = '0', kHardLink = '1', kLink = '2', kFolder = '5', kPipe = '6';

  UnpackTest() {
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    fs::create_directory(outside_);
    top_.Write("outside/secret", "kept");
  }

  // An entry with no content.
  static std::string Entry(const std::string& name, char type, const std::string& target = "",
                           int mode = 0755) {
    std::string header(512, '\0');
    const auto put = [&](size_t at, std::string_view text) { text.copy(&header[at], text.size()); };
    put(0, name);
    put(100, absl::StrFormat("%07o", mode));
    for (const size_t number : {108, 116, 124, 136}) put(number, "0000001");
    put(124, "0000000");
    put(148, "        ");
    header[156] = type;
    put(157, target);
    put(257, "ustar  ");
    int sum = 0;
    for (const char byte : header) sum += static_cast<unsigned char>(byte);
    put(148, absl::StrFormat("%06o", sum));
    return header;
  }

  // As a copy from a session does.
  absl::Status Unpack(const std::string& entries) const {
    StagingFolder staging(top_.path());
    EXPECT_OK(staging.Create());
    fs::create_directory(staging.content());
    TarProcess tar = Must(TarProcess::Unpack(staging.content()));
    absl::Status status = tar.Write(entries + std::string(1024, '\0'));
    status.Update(tar.Finish());
    return status.ok() ? MergeFolder(staging.content(), to_) : status;
  }

  void ExpectNothingOutside() const {
    std::vector<std::string> found;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(top_.path())) {
      const std::string path = entry.path().lexically_relative(top_.path());
      if (!path.starts_with("to")) found.push_back(path);
    }
    EXPECT_THAT(found, testing::UnorderedElementsAre("outside", "outside/secret"));
    EXPECT_EQ(Must(files::Read(outside_ / "secret")), "kept");
    EXPECT_EQ(fs::hard_link_count(outside_ / "secret"), 1);
  }

  test::TemporaryFolder top_;
  const fs::path outside_ = top_.path() / "outside";
  const fs::path to_ = top_.path() / "to";
};

TEST_F(UnpackTest, NoPathOrLinkInAnArchiveLeadsOut) {
  for (const std::string& entries :
       {Entry("../../outside/new", kFile), Entry(outside_ / "new", kFile),
        Entry("out", kLink, outside_) + Entry("out/new", kFile),
        Entry("up", kLink, "../../outside") + Entry("up/secret", kFile),
        Entry("hard", kHardLink, outside_ / "secret"),
        Entry("hard", kHardLink, "../../outside/secret")}) {
    Unpack(entries).IgnoreError();
    ExpectNothingOutside();
  }
}

TEST_F(UnpackTest, ALinkFromAnEarlierCopyIsNotFollowed) {
  ASSERT_OK(Unpack(Entry("out", kLink, outside_) + Entry("file", kLink, outside_ / "secret")));
  EXPECT_THAT(Unpack(Entry("out/new", kFile)),
              FailsWith(StatusCode::kFailedPrecondition, "is a file or a link here"));
  ASSERT_OK(Unpack(Entry("file", kFile)));
  EXPECT_FALSE(fs::is_symlink(to_ / "file"));
  ExpectNothingOutside();
}

TEST_F(UnpackTest, DropsWhatIsSpecialAndEntersAFolderThatIsClosed) {
  ASSERT_OK(Unpack(Entry("pipe", kPipe) + Entry("setuid", kFile, "", 06700) +
                   Entry("closed", kFolder, "", 0500) + Entry("closed/file", kFile)));
  EXPECT_FALSE(fs::exists(to_ / "pipe"));
  EXPECT_EQ(fs::status(to_ / "setuid").permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(to_ / "closed").permissions(), fs::perms{0500});
  EXPECT_TRUE(fs::exists(to_ / "closed/file"));
  ExpectNothingOutside();
  fs::permissions(to_ / "closed", fs::perms::owner_all);
}

TEST(CheckArchive, BelievesOnlyTheDigestsOfSnapshots) {
  const test::TemporaryFolder folder;
  const fs::path archive = folder.Write("a.tar", "abc");
  const json::Value reply = json::Object{
      {"digest", "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}};
  const auto of = [](const char* name) -> json::Value { return json::Object{{"operation", name}}; };
  EXPECT_OK(CheckArchive(archive, of("sandbox_snapshot"), reply));
  EXPECT_OK(CheckArchive(archive, of("sandbox_start"), json::Object{{"snapshot", reply}}));
  EXPECT_THAT(CheckArchive(archive, of("hash_generate"), reply),
              FailsWith(StatusCode::kInvalidArgument, "needs the reply to a snapshot"));
  EXPECT_THAT(CheckArchive(folder.Write("b.tar", "abd"), of("sandbox_snapshot"), reply),
              FailsWith(StatusCode::kUnauthenticated, "NOT VERIFIED"));
}

}  // namespace
}  // namespace tollbox::cli
