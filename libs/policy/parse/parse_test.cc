#include "libs/policy/parse/parse.h"

#include <absl/strings/str_replace.h>

#include <random>

#include "libs/policy/decide.h"
#include "libs/policy/testing/tools.h"

namespace tollbox::policy {
namespace {

using test::FailsWith;
using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr char kJson[] = R"({
  "version": "1",
  "default": "deny",
  "tools": {
    "hash_generate": {},
    "exec": {
      "limits": [
        {"counter": "rate", "window": "minute", "max": 10, "scope": "grant"},
        {"counter": "rate", "window": "day", "max": 500}
      ],
      "deny_if": [{"conditions": [{"path": "args.command", "op": "regex", "value": "^rm"}]}]
    }
  },
  "all_tools": {"limits": [{"counter": "calls", "window": "hour", "max": 100}]}
})";

constexpr char kYaml[] = R"(# The same.
version: "1"
default: deny
tools:
  hash_generate: {}
  exec:
    limits:
      - {counter: rate, window: minute, max: 10, scope: grant}
      - counter: rate
        window: day
        max: 500
    deny_if:
      - conditions:
          - {path: args.command, op: regex, value: ^rm}
all_tools:
  limits: [{counter: calls, window: hour, max: 100}]
)";

absl::StatusOr<Policy> Read(std::string_view text) { return Parse("p", text, TestTools()); }

void ExpectRefused(std::string_view text, std::span<const std::array<const char*, 3>> edits) {
  for (const auto& [old_text, new_text, message] : edits) {
    EXPECT_THAT(Read(absl::StrReplaceAll(text, {{old_text, new_text}})),
                FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
}

std::string Utf16(std::string_view ascii, bool big_endian) {
  std::string bytes = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

TEST(Parse, TheDigestCoversMeaningAndNotLanguageOrEncoding) {
  EXPECT_EQ(Must(Read(R"({"version": "1", "default": "deny"})")).digest,
            "sha256:57b3bb31c408f5625af1167c6041e2ec11dd59a4417811740fb1b9366e707d9c");
  const Policy policy = Must(Read(kJson));
  for (const std::string text : {kJson, kYaml}) {
    const std::string crlf = absl::StrReplaceAll(text, {{"\n", "\r\n"}});
    for (const std::string& saved :
         {text, "\xEF\xBB\xBF" + crlf, Utf16(crlf, false), Utf16(text, true),
          absl::StrReplaceAll(text, {{"\n", "\r"}}), policy.text}) {
      EXPECT_EQ(Must(Read(saved)).digest, policy.digest);
    }
  }
  EXPECT_NE(Must(Read(absl::StrReplaceAll(kJson, {{"500", "501"}}))).digest, policy.digest);
}

TEST(Parse, WhatSaysNothingIsAccepted) {
  const Policy policy =
      Must(Read(R"({"version": 1, "default": "deny", "hide": [], "all_tools": null,
      "tools": {"exec": {"require": [], "deny_if": null, "limits": null}}})"));
  EXPECT_EQ(Decide(policy, {.tool = "exec"}).outcome, Outcome::kAllow);
}

TEST(Parse, AWindowIsReadAsPeopleWriteIt) {
  const auto window = [](std::string_view limit) {
    const Policy policy =
        Must(Read(absl::StrCat("version: 1\ndefault: deny\nall_tools:\n  rate_limit: ", limit)));
    return absl::ToInt64Seconds(policy.all_tools.limits[0].window);
  };
  EXPECT_EQ(window("10/second"), 1);
  EXPECT_EQ(window("10 / min"), 60);
  EXPECT_EQ(window("{max: 1, window: '90'}"), 90);
  EXPECT_EQ(window("{max: 1, window: 15m}"), 900);
  EXPECT_EQ(window("{max: 1, window: 7 days}"), 604'800);
}

TEST(Parse, AWalletsGrantIsTheSameInAnyCase) {
  const Policy policy = Must(Read(R"({"version": 1, "default": "allow",
      "all_tools": {"deny_if": [{"path": "grant", "op": "in", "value": ["wallet:0xAb", "CI"]}]}})"));
  EXPECT_EQ(Decide(policy, {.tool = "exec", .grant = WalletGrant("0xAb")}).outcome, Outcome::kDeny);
  EXPECT_EQ(Decide(policy, {.tool = "exec", .grant = "CI"}).outcome, Outcome::kDeny);
}

TEST(Parse, AFaultInJsonIsRefusedWithItsLineAndCure) {
  const std::array<const char*, 3> edits[] = {
      {R"("exec")", R"("exce")",
       R"(:6: tools.exce names an unknown tool "exce"; did you mean "exec"?)"},
      {R"("exec")", R"("kubectl")", R"(unknown tool "kubectl"; choose from "exec")"},
      {R"("exec")", R"("*")", R"(go under "all_tools")"},
      {"default", "defualt",
       R"(:3: the file has an unknown key "defualt"; did you mean "default")"},
      {R"("default": "deny",)", "", R"(:1: default is missing; it must be one of "allow", "deny")"},
      {R"("deny")", R"("Deny")", R"(:3: default must be one of "allow", "deny", not "Deny"; did)"},
      {R"("1")", R"("2")", R"(:2: version must be "1", not "2")"},
      {R"("1",)", R"("1", "hide": ["exce"],)", ":2: hide[0] names an unknown tool"},
      {R"("day")", R"("daily")", ":9: tools.exec.limits[1].window must be"},
      {R"("day")", "60", ":9: tools.exec.limits[1] has the counter and window of"},
      {"500", R"("500")", ":9: tools.exec.limits[1].max must be a whole number"},
      {"500", "0", ":9: tools.exec.limits[1].max must be a whole number, 1 or more"},
      {"500", R"(-1, "increment_from": "price")", "max must be dollars"},
      {"500", R"(5, "increment_from": "args.cost")", R"(there is no "cost" there)"},
      {"500", R"(5, "increment_from": "args.command")", "must be an argument that is a number"},
      {"500", "0.50", R"(for dollars, add "increment_from": "price")"},
      {"{},", R"({"deny_if": [{"path": "args.algorithm", "op": "in", "value": ["MD5"]}]},)",
       R"(has "MD5", which args.algorithm never is; did you mean "md5"?)"},
      {R"("all_tools": {)",
       R"("all_tools": {"deny_if": [{"path": "tool", "op": "eq", "value": "sandbox_run"}],)",
       R"(which tool never is; did you mean "sandbox.run"?)"},
      {"args.command", "command", R"(names an argument; write "args.command")"},
      {R"("calls")", "7", ":14: all_tools.limits[0].counter must be a name"},
      {"grant", "globl", R"(not "globl"; did you mean "global"?)"},
      {"{},", "null,", ":5: tools.hash_generate must be an object ({} allows the tool)"},
      {"{},", R"({"limits": {}},)", ":5: tools.hash_generate.limits must be a list"},
      {"{},", R"({"deny_if": [{"on_deny": "no"}]},)", "deny_if[0].conditions is missing"},
      {"{},", R"({"rules": []},)", ":5: tools.hash_generate.rules is Intercept's form. Here,"},
      {R"("1",)", R"("1", "rules": [],)", R"(rule that has "conditions" under "require")"},
      {"{},", R"({"reason": "no"},)", R"(has no "action" to explain)"},
      {"{},", R"({"rate_limit": "5/week"},)", "rate_limit must be like"},
      {"args.command", "args.comand",
       R"(:11: tools.exec.deny_if[0].conditions[0].path names "args.comand", but there is no )"
       R"("comand" there; did you mean "command"?)"},
      {"args.command", "args.input", R"(there is no "input" there)"},
      {"args.command", "args.command.x", R"(there is no "x" there)"},
      {"args.command", "args.files.0.paht", R"(did you mean "path"?)"},
      {"args.command", "agentId", R"(there is no "agentId" there)"},
      {"args.command", "args.timeout_ms", "can never match args.timeout_ms"},
      {"regex", "regexp", R"(did you mean "regex"?)"},
      {"^rm", "(", ":11: tools.exec.deny_if[0].conditions[0].value must be a regular expression"},
      {"^rm", R"(\brm)", "holds a backspace"},
      {"500}", "500},", "p:10: column 7: a comma"},
      {"hash_generate", "exec", R"(p:6: column 10: duplicate key "exec")"},
      {"^rm", "caf\xE9", "p:11: this line is not UTF-8"},
  };
  ExpectRefused(kJson, edits);
}

TEST(Parse, AFaultInYamlIsRefusedWithItsLineAndCure) {
  const std::array<const char*, 3> edits[] = {
      {"window: day", "windw: day", R"(p:10: tools.exec.limits[1] has an unknown key "windw")"},
      {"500", "'500'", "p:11: tools.exec.limits[1].max must be a whole number"},
      {"args.command", "args.cmd", "p:14: "},
      {"hash_generate: {}", "hash_generate:", "p:5: tools.hash_generate must be an object"},
      {"hash_generate", "exec", R"(p:6: column 3: duplicate key "exec")"},
      {"    deny_if", "\tdeny_if", "p:12: column 1: YAML is indented with spaces"},
      {"all_tools:", "---\nall_tools:", "a second document"},
      {"all_tools:", "x: &x [*x]\nall_tools:", "too large or too deep"},
      {"^rm", "!rm ", "in quotes"},
      {kYaml, "# Nothing.", "p:1: column 1: the text is empty"},
      {kYaml, "# A comma.\n,", "p:2: column 1: this cannot stand here"},
  };
  ExpectRefused(kYaml, edits);
}

TEST(Parse, ADamagedByteIsRefusedWithALineOrOpensNoTool) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string text = round % 2 == 0 ? kJson : kYaml;
    text[random() % text.size()] = static_cast<char>(random() % 128);
    const absl::StatusOr<Policy> policy = Read(text);
    if (!policy.ok()) {
      ASSERT_THAT(policy.status().message(), testing::ContainsRegex("^p:[1-9][0-9]*: ")) << text;
      continue;
    }
    ASSERT_EQ(Decide(*policy, {.tool = "sandbox.run"}).outcome, Outcome::kDeny) << text;
    ASSERT_EQ(Must(Read(policy->text)).digest, policy->digest) << text;
  }
}

std::vector<std::string> WarningsFor(std::string_view lines) {
  return Warnings(Must(Read(absl::StrCat("version: 1\n", lines))), TestTools());
}

TEST(Warnings, OneShellIsShutAndAnotherLeftOpen) {
  EXPECT_THAT(WarningsFor("default: allow\ntools: {exec: {action: deny}}"), IsEmpty());
  EXPECT_THAT(
      WarningsFor(
          "default: allow\ntools: {exec: {deny_if: [{path: args.command, op: eq, value: x}]}}"),
      ElementsAre(HasSubstr("code sent to sandbox.run is refused")));
  EXPECT_THAT(WarningsFor("default: allow\ntools: {exec: {action: deny}, sandbox.run: {}}"),
              ElementsAre(HasSubstr("exec is denied, but the same commands can run through "
                                    "sandbox.run")));
  EXPECT_THAT(WarningsFor("default: allow\nhide: [sandbox_run]"),
              ElementsAre(HasSubstr("sandbox.run is denied")));
  EXPECT_THAT(
      WarningsFor("default: allow\ntools: {exec: {action: require_approval}, sandbox.run: {}}"),
      ElementsAre(HasSubstr("exec has rules")));
  EXPECT_THAT(WarningsFor("default: allow\nhide: [exec, sandbox.run]"), IsEmpty());
  EXPECT_THAT(WarningsFor("default: deny\ntools: {exec: {}}"), IsEmpty());
  EXPECT_THAT(WarningsFor("default: allow\nhide: [hash_generate]"), IsEmpty());
}

TEST(Warnings, AValueWasPastedFromAPage) {
  EXPECT_THAT(
      WarningsFor("default: deny\n"
                  "all_tools: {deny_if: [{path: args.command, op: contains, value: rm\u00A0-rf}]}"),
      ElementsAre(HasSubstr("all_tools.deny_if[0] has a no-break space")));
  EXPECT_THAT(WarningsFor("default: deny\n"
                          "all_tools: {deny_if: [{path: args.command, op: regex, value: /rm/i}]}"),
              ElementsAre(HasSubstr("a pattern in slashes")));
}

}  // namespace
}  // namespace tollbox::policy
