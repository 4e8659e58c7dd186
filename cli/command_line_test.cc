#include "cli/command_line.h"

#include <absl/strings/str_split.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "common/testing/support.h"
#include "libs/json/json.h"

namespace tollbox::cli {
namespace {

using test::Must;
using testing::HasSubstr;

class CommandLineTest : public testing::Test {
 protected:
  CommandLineTest() {
    for (const char* name :
         {"TOLLBOX_URL", "TOLLBOX_API_KEY", "TOLLBOX_WALLET_KEY", "TOLLBOX_LOG_KEY"}) {
      unsetenv(name);
    }
    setenv("TOLLBOX_DATA", data_.path().c_str(), 1);
  }

  int Tollbox(const std::vector<std::string>& arguments) {
    out_.str("");
    err_.str("");
    return RunCommandLine(arguments, out_, err_);
  }

  static Connection Resolved() {
    Connection connection;
    EXPECT_OK(connection.Resolve());
    return connection;
  }

  test::TemporaryFolder data_;
  std::ostringstream out_, err_;
};

TEST_F(CommandLineTest, EveryCommandHasHelpWithExamples) {
  for (const auto& command : AllCommands()) {
    const Usage usage = command->Describe();
    SCOPED_TRACE(usage.name);
    EXPECT_NE(usage.summary, "");
    EXPECT_THAT(usage.options, testing::Each(testing::Field(&Option::help, testing::Ne(""))));
    EXPECT_EQ(Tollbox(absl::StrSplit(usage.name + " --help", ' ')), 0);
    EXPECT_THAT(out_.str(), HasSubstr("--json"));
    EXPECT_THAT(out_.str(), testing::ContainsRegex("\nExamples:\n.*tollbox " + usage.name));
  }
}

TEST_F(CommandLineTest, EveryCommandRefusesAnUnknownOptionInJson) {
  for (const auto& command : AllCommands()) {
    const std::string name = command->Describe().name;
    SCOPED_TRACE(name);
    const bool passes_code_on = name == "run" || name == "session run" || name == "shell";
    EXPECT_EQ(Tollbox(absl::StrSplit(name + " --colour --json", ' ')), passes_code_on ? 125 : 2);
    EXPECT_THAT(Must(json::Parse(out_.str()))["error"].Text(), HasSubstr("--colour"));
  }
}

TEST_F(CommandLineTest, BadUsageNamesTheCure) {
  const std::string hash = "0x" + std::string(64, 'a');
  for (const auto& [arguments, cure] : std::map<std::vector<std::string>, std::string>{
           {{}, "Pay a cent"},
           {{"cal"}, "--help"},
           {{"up", "--port", "70000"}, "--port must be"},
           {{"call"}, "say what to call"},
           {{"call", "exec"}, "needs a request"},
           {{"call", "exec", "{command: ls}"}, "line 1, column 2"},
           {{"call", "exec", "{}", "--simulate"}, "only for a tool"},
           {{"call", "exec", "{}", "--max", "lots"}, "--max must be"},
           {{"call", "exec", "{}"}, "give --url"},
           {{"call", "exec", "{}", "--url", "localhost"}, "must start with http"},
           {{"jobs", "--format", "xml"}, "--format must be"},
           {{"jobs", "show"}, "give a job id"},
           {{"jobs", "--data", "x", "show", "1"}, "put the options after"},
           {{"log", "follow", "--every", "0s"}, "--every must be"},
           {{"log", "keygen", data_.Write("key", "x"), "--origin", "a"}, "is left alone"},
           {{"session", "list"}, "`tollbox session status` shows your own"},
           {{"sessions", "list"}, "give --admin"},
           {{"session", "start", "--ttl", "10"}, "--ttl must be"},
           {{"session", "start", "my box"}, "name must be"},
           {{"session", "cp", "a", "b"}, "SESSION:PATH"},
           {{"verify"}, "give one of"},
           {{"verify", "0x12"}, "neither a proofHash"},
           {{"verify", hash, "--url", "http://127.0.0.1:1"}, "--log-key"}}) {
    EXPECT_EQ(Tollbox(arguments), 2) << cure;
    EXPECT_THAT(err_.str(), HasSubstr(cure));
  }
}

TEST_F(CommandLineTest, AnErrorIsJsonWhenAsked) {
  EXPECT_EQ(Tollbox({"call", "--json"}), 2);
  EXPECT_THAT(Must(json::Parse(out_.str()))["error"].Text(), HasSubstr("say what to call"));
}

TEST_F(CommandLineTest, AStacksKeysGoOnlyToThatStack) {
  data_.Write("local.json", R"({"gatewayUrl": "http://127.0.0.1:1", "internalApiKey": "ours"})");
  EXPECT_EQ(Must(Resolved().ApiKey()), "ours");
  setenv("TOLLBOX_URL", "http://127.0.0.1:1/", 1);
  EXPECT_EQ(Must(Resolved().ApiKey()), "ours");
  setenv("TOLLBOX_URL", "http://127.0.0.1:2", 1);
  EXPECT_EQ(Must(Resolved().ApiKey()), "");
  EXPECT_FALSE(Resolved().ApiKey(/*internal=*/true).ok());
}

TEST_F(CommandLineTest, ReadsAWalletAsAnEditorSavesItAndNeverQuotesIt) {
  const std::string key = std::string(64, '1');
  const Connection connection;
  EXPECT_TRUE(Must(connection.Wallet(data_.Write("good", "\xEF\xBB\xBF" + key + "\r\n"))));
  const absl::Status refusal = connection.Wallet(data_.Write("bad", key + "1")).status();
  EXPECT_THAT(refusal.message(), testing::AllOf(HasSubstr("64 hex"), testing::Not(HasSubstr(key))));
}

TEST_F(CommandLineTest, AServersTextCannotSteerTheTerminal) {
  Console(out_, err_, false).Note("a\x1b[2J\xc2\x9b\r€\xff");
  EXPECT_EQ(err_.str(), "a\\u001b[2J\\u009b\\u000d€\uFFFD\n");
}

TEST(ShellQuote, LeavesOneWord) {
  EXPECT_EQ(ShellQuote("./data"), "./data");
  EXPECT_EQ(ShellQuote("it's $HOME"), R"('it'\''s $HOME')");
}

}  // namespace
}  // namespace tollbox::cli
