// What a command can do and what comes back, on the real kernel.
#include <map>

#include "executor-svc/testing/sandbox_fixture.h"

namespace tollbox::executor {
namespace {

using test::FailsWith;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::MatchesRegex;
using testing::Pair;

std::string EveryByte(size_t size) {
  std::string bytes(size, '\0');
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i + i / 257);
  return bytes;
}

std::map<std::string, std::string> Missing(const job::v1::Outcome& outcome) {
  return {outcome.missing_artifacts().begin(), outcome.missing_artifacts().end()};
}

auto Refused(const std::string& text) {
  return FailsWith(absl::StatusCode::kInvalidArgument, text);
}

class Commands : public SandboxFixture {};
FOR_EACH_LAUNCHER(Commands);

TEST_P(Commands, GiveTheirStreamsExitCodeAndIsolation) {
  const Outcome outcome = Run(Shell("echo out; echo err >/dev/stderr; exit 3"));
  EXPECT_EQ(outcome.standard_output(), "out\n");
  EXPECT_EQ(outcome.standard_error(), "err\n");
  EXPECT_EQ(outcome.exit_code(), 3);
  EXPECT_EQ(outcome.limit_exceeded(), job::v1::LIMIT_UNSPECIFIED);
  EXPECT_FALSE(outcome.standard_output_truncated());
  EXPECT_EQ(outcome.isolation().launcher(), gvisor() ? "gvisor" : "namespaces");
  EXPECT_TRUE(outcome.sandbox_destroyed());
  EXPECT_THAT(outcome.isolation().image_digest(), MatchesRegex("sha256:[0-9a-f]{64}"));
  EXPECT_FALSE(outcome.isolation().network());
}

TEST_P(Commands, KeepBytesThatAreNotText) { EXPECT_EQ(OutputOf(R"(printf 'hi\xe2')"), "hi\xe2"); }

TEST_P(Commands, GetSignalsAsAnyProcessDoes) {
  EXPECT_EQ(Run(Shell("kill -TERM $$")).exit_code(), 143);
  EXPECT_EQ(OutputOf("yes | head -1; echo ${PIPESTATUS[0]}"), "y\n141\n");
}

TEST_P(Commands, ThatDoNotExistExit127) {
  const Outcome in_shell = Run(Shell("nosuchcommand"));
  EXPECT_EQ(in_shell.exit_code(), 127);
  EXPECT_EQ(in_shell.standard_error(), "bash: line 1: nosuchcommand: command not found\n");

  job::v1::Job direct = Shell("");
  direct.mutable_command()->set_argv(0, "nosuchcommand");
  EXPECT_EQ(Run(direct).exit_code(), 127);
  direct.mutable_command()->set_argv(0, "/etc/passwd");
  EXPECT_EQ(Run(direct).exit_code(), 126);
}

TEST_P(Commands, DoNotWaitForTheirBackgroundChildren) {
  const Sleeper sleeper;
  EXPECT_EQ(OutputOf(sleeper.command() + " & until pgrep -x sleep >/dev/null; do :; done; echo hi"),
            "hi\n");
  EXPECT_THAT(sleeper.Find(), IsEmpty());
}

TEST_P(Commands, FindPythonWithProcessesAndPip) {
  EXPECT_EQ(
      OutputOf(R"sh(python3 -c "import multiprocessing as m; print(m.Pool(2).map(abs,[-1]))")sh"),
      "[1]\n");
  EXPECT_THAT(OutputOf("python3 -c 'import ssl, sqlite3, jsonschema' && pip --version"),
              HasSubstr("(python 3.12)"));
}

TEST_P(Commands, FindNodeWithThreadsWebAssemblyAndNpm) {
  job::v1::Job job = Shell(R"sh(node -e "new WebAssembly.Memory({initial: 1});
      fs.promises.readdir('.').then(console.log)" && npm --version)sh");
  job.mutable_limits()->set_processes(16);
  job.mutable_limits()->set_memory_bytes(256 << 20);
  EXPECT_THAT(Run(job).standard_output(), MatchesRegex("\\[]\n[0-9.]+\n"));
}

TEST_P(Commands, FindTheUsualTools) {
  EXPECT_EQ(OutputOf(R"(set -eo pipefail
      git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m '{"a":"é"}'
      git log --format=%s | gzip >log.gz; tar cf log.tar log.gz
      curl -s file:///workspace/log.tar | tar xO | gunzip | jq -r .a | awk '{print length}'
      TZ=Asia/Tokyo date -d @0 +%H; whoami)"),
            "1\n09\nuser\n");
}

TEST_P(Commands, GetTheirEnvironmentAndFolder) {
  job::v1::Job job = Shell(R"(echo "$PWD|$NAME|$HOME")");
  AddFile(job, "sub/empty", "");
  job.mutable_command()->set_working_directory("sub");
  (*job.mutable_command()->mutable_environment())["NAME"] = "a=b $(c)\n";
  (*job.mutable_command()->mutable_environment())["HOME"] = "/tmp";
  EXPECT_EQ(Run(job).standard_output(), "/workspace/sub|a=b $(c)\n|/tmp\n");
}

TEST_P(Commands, ReadAllSomeOrNoneOfTheirInput) {
  const std::string input = EveryByte(900'000);
  const std::pair<const char*, size_t> cases[] = {
      {"cat", input.size()}, {"head -c 5", 5}, {":", 0}};
  for (const auto& [script, size] : cases) {
    job::v1::Job job = Shell(script);
    job.mutable_command()->set_standard_input(input);
    EXPECT_TRUE(Run(job).standard_output() == input.substr(0, size)) << script;
  }
  EXPECT_EQ(OutputOf("cat"), "");
}

TEST_P(Commands, TakeFilesAndGiveArtifacts) {
  for (const size_t size : {size_t{0}, guest::kFilePieceBytes, 10 * guest::kFilePieceBytes + 1}) {
    job::v1::Job job = Shell("mkdir out; cp 'in/a b/é' out/copy; exit 1");
    job.mutable_limits()->set_artifact_bytes(static_cast<int64_t>(size));
    AddFile(job, "in/a b/é", EveryByte(size));
    job.mutable_command()->add_artifact_paths("out/copy");
    job.mutable_command()->add_artifact_paths("out/copy");
    const Outcome outcome = Run(job);
    EXPECT_THAT(Missing(outcome), IsEmpty());
    ASSERT_EQ(outcome.artifacts_size(), 1);
    EXPECT_EQ(outcome.artifacts(0).path(), "out/copy");
    EXPECT_TRUE(outcome.artifacts(0).content() == EveryByte(size)) << size;
  }
}

TEST_P(Commands, SayWhyAnArtifactIsMissing) {
  job::v1::Job job = Shell(R"(mkdir folder; mkfifo pipe; ln -s /etc/passwd link; ln -s /etc via
      truncate -s 1T sparse; truncate -s 600K first second)");
  for (const char* path :
       {"absent", "folder", "pipe", "link", "via/passwd", "sparse", "first", "second"}) {
    job.mutable_command()->add_artifact_paths(path);
  }
  const Outcome outcome = Run(job);
  ASSERT_EQ(outcome.artifacts_size(), 1);
  EXPECT_EQ(outcome.artifacts(0).path(), "first");
  EXPECT_THAT(
      Missing(outcome),
      ElementsAre(Pair("absent", "it does not exist"), Pair("folder", "it is a folder"),
                  Pair("link", HasSubstr("symbolic link")),
                  Pair("pipe", "it is not a regular file"), Pair("second", HasSubstr("limit")),
                  Pair("sparse", HasSubstr("limit")), Pair("via/passwd", HasSubstr("link"))));
}

TEST_P(Commands, AreRefusedForABadFolderOrImage) {
  job::v1::Job job = Shell("true");
  job.mutable_command()->set_working_directory("/no/such");
  EXPECT_THAT(TryRun(job), Refused("\"/no/such\" cannot be used: it does not exist"));
  job.mutable_command()->set_working_directory("/etc/passwd");
  EXPECT_THAT(TryRun(job), Refused("not a folder"));

  job = Shell("true");
  job.mutable_command()->set_image("../default");
  EXPECT_THAT(TryRun(job),
              Refused("no image \"../default\". Use one of: browser, data, default, dev"));
}

TEST_P(Commands, AreRefusedForBadFiles) {
  for (const char* path : {"", "/etc/x", "/tmpx/a", "../x", "a/../../x", "a//b", "./a", "a/"}) {
    job::v1::Job with_file = Shell("true"), with_artifact = Shell("true");
    AddFile(with_file, path, "x");
    with_artifact.mutable_command()->add_artifact_paths(path);
    EXPECT_THAT(TryRun(with_file), Refused("must")) << path;
    EXPECT_THAT(TryRun(with_artifact), Refused("must")) << path;
  }
  job::v1::Job elsewhere = Shell("echo $HOME; cat ~/a /tmp/b");
  AddFile(elsewhere, "/home/user/a", "a");
  AddFile(elsewhere, "/tmp/b", "b");
  EXPECT_EQ(Run(elsewhere).standard_output(), "/home/user\nab");

  job::v1::Job clash = Shell("true");
  AddFile(clash, "a", "");
  AddFile(clash, "a/b", "");
  EXPECT_THAT(TryRun(clash), Refused("\"a/b\" cannot be written: a part of its path"));
}

TEST_P(Commands, AreRefusedForWhatExecCannotPass) {
  EXPECT_EQ(OutputOf(std::string(131'071 - 4, ' ') + "echo"), "\n");
  EXPECT_THAT(TryRun(Shell(std::string(131'072, ' '))), Refused("Send it as a file"));
  EXPECT_THAT(TryRun({}), Refused("limit"));

  job::v1::Job job = Shell("true");
  job.mutable_command()->add_argv(std::string("a\0b", 3));
  EXPECT_THAT(TryRun(job), Refused("NUL"));
  job = Shell("true");
  (*job.mutable_command()->mutable_environment())["A=B"] = "";
  EXPECT_THAT(TryRun(job), Refused("\"A=B\""));
  job = Shell("true");
  for (int i = 0; i < 16; ++i) job.mutable_command()->add_argv(std::string(100'000, 'x'));
  EXPECT_THAT(TryRun(job), Refused("exceed"));
}

}  // namespace
}  // namespace tollbox::executor
