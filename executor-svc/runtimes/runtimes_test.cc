// Code in an interpreter that started before it, and the pool that keeps such interpreters.
#include <csignal>
#include <set>

#include "executor-svc/testing/sandbox_fixture.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;
using job::v1::RUNTIME_NODE;
using job::v1::RUNTIME_PYTHON;
using test::FailsWith;
using test::Must;
using testing::HasSubstr;

class Runtimes : public SandboxFixture {
 protected:
  bool Pooled(int count) {
    return Eventually([&] { return metrics_.pooled.Value() == count; });
  }
  double Hits() const { return metrics_.pool_takes[PoolResult::kHit].Value(); }
};
FOR_LAUNCHERS(Runtimes, LauncherKind::kNamespacesWithoutCgroups, GvisorKind());

TEST_P(Runtimes, CodeGetsItsArgumentsInputAndFiles) {
  const std::pair<job::v1::Runtime, const char*> cases[] = {
      {RUNTIME_PYTHON, "import sys, mine\nprint(*sys.argv[1:], input(), mine.x, sep='|')"},
      {RUNTIME_NODE,
       "console.log([...process.argv.slice(1), fs.readFileSync(0), require('./mine')].join('|'))"},
      {RUNTIME_NODE,
       "import x from './mine.js'; await 0; console.log([...process.argv.slice(1), "
       "require('fs').readFileSync(0), x].join('|'))"}};
  for (const auto& [runtime, code] : cases) {
    job::v1::Job job = Code(runtime, code + std::string(200'000, '\n'));
    for (const char* argument : {"é b", "", "-v"}) job.mutable_command()->add_argv(argument);
    job.mutable_command()->set_standard_input("in");
    AddFile(job, "mine.py", "x = 7");
    AddFile(job, "mine.js", "module.exports = 7");
    const Outcome outcome = Run(job);
    EXPECT_EQ(outcome.standard_output(), "é b||-v|in|7\n") << code;
    EXPECT_EQ(outcome.standard_error(), "");
    EXPECT_EQ(outcome.exit_code(), 0);
  }
}

TEST_P(Runtimes, CodeThatFailsIsAnOutcome) {
  const std::tuple<job::v1::Runtime, const char*, int, const char*> cases[] = {
      {RUNTIME_PYTHON, "\n1/0", 1, "last):\n  File \"<string>\", line 2, in <module>\nZeroDiv"},
      {RUNTIME_PYTHON, "(", 1, "SyntaxError"},
      {RUNTIME_PYTHON, "exit(3)", 3, ""},
      {RUNTIME_NODE, "\nthrow new Error('mine')", 1, "[eval]:2"},
      {RUNTIME_NODE, "(", 1, "SyntaxError"},
      {RUNTIME_NODE, "await Promise.reject(new Error('mine'))", 1, "mine"},
      {RUNTIME_NODE, "await new Promise(() => {})", 13, ""}};
  for (const auto& [runtime, code, exit_code, complaint] : cases) {
    const Outcome outcome = Run(Code(runtime, code));
    EXPECT_EQ(outcome.exit_code(), exit_code) << code;
    EXPECT_THAT(outcome.standard_error(), HasSubstr(complaint));
  }
}

TEST_P(Runtimes, NodeHasItsThreadsOnTopOfTheLimitAndLosesNoOutput) {
  job::v1::Job job = Code(RUNTIME_NODE, R"(new WebAssembly.Memory({initial: 1});
      import('node:fs/promises').then((fs) => fs.readdir('.')).then(() => {
        process.stdout.write('x'.repeat(1e6)); process.exit(0); }))");
  job.mutable_limits()->set_processes(1);
  const Outcome outcome = Run(job);
  EXPECT_EQ(outcome.exit_code(), 0);
  EXPECT_EQ(outcome.standard_error(), "");
  EXPECT_EQ(outcome.standard_output().size(), 1'000'000);
}

TEST_P(Runtimes, NodeFromASnapshotIsTheSameButForItsRandomness) {
  if (!gvisor()) GTEST_SKIP() << "Only gVisor starts Node from a snapshot.";
  const job::v1::Job job = Code(RUNTIME_NODE, R"(
      console.error(fs.readFileSync('/proc/self/cmdline').includes('--snapshot-blob'),
                    Math.random(), crypto.randomUUID());
      console.log(Object.getOwnPropertyNames(globalThis).sort().join(), Object.keys(process).sort(),
                  process.argv, process.execPath, process.cwd(), process.uptime() < 60,
                  v8.getHeapStatistics().heap_size_limit, new Date(0).toLocaleString());
      new worker_threads.Worker('console.log(typeof fetch)', {eval: true}))");
  job::v1::Job plain = job;
  (*plain.mutable_command()->mutable_environment())["A"] = "b";
  const Outcome first = Run(job), second = Run(job), expected = Run(plain);
  EXPECT_THAT(expected.standard_output(), testing::EndsWith("function\n"));
  EXPECT_EQ(first.standard_output(), expected.standard_output());

  std::set<std::string> words;
  for (const Outcome* outcome : {&first, &second}) {
    EXPECT_THAT(outcome->standard_error(), testing::StartsWith("true 0."));
    for (const auto word : absl::StrSplit(outcome->standard_error(), ' ')) words.emplace(word);
  }
  EXPECT_EQ(words.size(), 5);
  EXPECT_THAT(expected.standard_error(), testing::StartsWith("false"));
}

TEST_P(Runtimes, TakeAnEnvironmentAndFolderOfTheirOwn) {
  job::v1::Job job = Code(RUNTIME_PYTHON, "import os; print(os.getcwd(), os.environ['A'])");
  (*job.mutable_command()->mutable_environment())["A"] = "b";
  job.mutable_command()->set_working_directory("sub");
  EXPECT_THAT(TryRun(job), FailsWith(absl::StatusCode::kInvalidArgument, "working directory"));
  AddFile(job, "sub/empty", "");
  EXPECT_EQ(Run(job).standard_output(), "/workspace/sub b\n");
}

TEST_P(Runtimes, OneThatCannotStartIsOurFault) {
  const test::TemporaryFolder prefix;
  const fs::path image = prefix.path() / "share/images/default";
  for (const char* folder : {"dev", "home/user", "proc", "tmp", "workspace"}) {
    fs::create_directories(image / "root" / folder);
  }
  prefix.Write("share/images/default/root/init", "");
  prefix.Write("share/images/default/digest", "sha256:" + std::string(64, '0'));
  prefix.Write("share/images/default/parts", "shell /bin/sh\nnode /node\npython3 /python3\n");
  executor_.reset();
  images_ = Must(Images::Open({.prefix = prefix.path()}));
  Restart({});

  const auto our_fault = FailsWith(absl::StatusCode::kUnavailable, "the runtime did not start");
  EXPECT_THAT(TryRun(Code(RUNTIME_NODE, "1")), our_fault);
  EXPECT_THAT(SyncWait(executor_->Reserve(RequestFor(Code(RUNTIME_PYTHON, "1")), kPatience)),
              our_fault);
  EXPECT_EQ(metrics_.jobs[JobResult::kFault].Value(), 2);
}

TEST_P(Runtimes, APooledSandboxServesOneJobOfItsOwnShape) {
  Restart({.pool = 2});
  const job::v1::Job job =
      Code(RUNTIME_PYTHON, "import random; open('new', 'x'); print(random.random(), hash('a'))");
  std::set<std::string> outputs;
  for (int i = 0; i < 3; ++i) {
    outputs.insert(Run(job).standard_output());
    ASSERT_TRUE(Pooled(1));
    EXPECT_TRUE(Eventually([] { return FrozenProcesses() == (gvisor() ? 1 : 0); }));
  }
  EXPECT_EQ(outputs.size(), 3);
  EXPECT_THAT(outputs, testing::Each(HasSubstr("0.")));
  EXPECT_EQ(Hits(), 2);

  job::v1::Job small = Code(RUNTIME_PYTHON, "open('big', 'wb', 0).writelines([b'x' * 2**20] * 3)");
  small.mutable_limits()->set_disk_bytes(1 << 20);
  EXPECT_EQ(Run(small).limit_exceeded(), job::v1::LIMIT_DISK);
  EXPECT_EQ(Hits(), 2);
}

TEST_P(Runtimes, ThePoolIsBoundedAndKeepsWhatWasUsedLast) {
  Restart({.pool = 2});
  job::v1::Job job = Shell("true");
  for (int processes = 10; processes < 14; ++processes) {
    job.mutable_limits()->set_processes(processes);
    Run(job);
    EXPECT_LE(metrics_.pooled.Value(), 2);
  }
  EXPECT_EQ(Hits(), 0);
  EXPECT_TRUE(Eventually([&] { return Run(job).exit_code() == 0 && Hits() > 0; }));
  EXPECT_TRUE(Pooled(2));
}

TEST_P(Runtimes, APooledSandboxThatHasDiedIsPassedOver) {
  Restart({.pool = 1});
  job::v1::Job first = Shell("true");
  first.set_operation("sandbox.run");
  Run(first);
  ASSERT_TRUE(Pooled(1));
  const pid_t bwrap = Descendants(getpid()).at(0);
  kill(Descendants(bwrap).at(0), SIGKILL);
  ASSERT_TRUE(Eventually([&] { return Descendants(bwrap).empty(); }));
  EXPECT_EQ(OutputOf("echo hi"), "hi\n");
}

TEST_P(Runtimes, OnlySandboxRunWaitsForItsSandboxToGo) {
  Restart({.pool = 1});
  const Sleeper sleeper;
  job::v1::Job job = Shell(absl::StrCat("setsid ", sleeper.command(), " &"));
  EXPECT_FALSE(Run(job).sandbox_destroyed());
  EXPECT_TRUE(Eventually([&] { return sleeper.Find().empty(); }));
  job.set_operation("sandbox.run");
  EXPECT_TRUE(Run(job).sandbox_destroyed());
}

TEST_P(Runtimes, AnIdlePoolEmpties) {
  std::atomic<int> boots = 0;
  Pool pool(2, [&](const Shape&) { return ++boots, Boot(); }, metrics_, absl::Seconds(1));
  ASSERT_TRUE(Eventually([&] { return pool.Take({}).ok() && boots > 1; }));
  EXPECT_TRUE(Eventually([] { return Descendants(getpid()).empty(); }));
  EXPECT_TRUE(Pooled(0));
}

}  // namespace
}  // namespace tollbox::executor
