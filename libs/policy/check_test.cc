#include "libs/policy/check.h"

#include <absl/strings/str_replace.h>

#include "libs/policy/parse/parse.h"
#include "libs/policy/testing/tools.h"

namespace tollbox::policy {
namespace {

using test::FailsWith;
using test::Must;

constexpr char kChecks[] = R"(checks:
  - name: engine
    type: authzen
    url: http://127.0.0.1:1/access/v1/evaluation
    subject_properties: {roles: [agent]}
  - name: risk
    type: http
    url: http://127.0.0.1:1/risk
    timeout: 500ms
    tools: [exec]
    headers: {Authorization: {env: TOKEN, prefix: "Bearer "}}
    request: {what: "${tool}: ${args.command}", more: ["${args}", 1]}
    allow_if:
      - {path: score, op: lte, value: 0.3}
      - {path: clean, op: eq, value: true}
    deny_statuses: [403]
    reason_from: why
)";

absl::StatusOr<std::vector<Check>> ReadChecks(std::string_view text) {
  return ParseChecks("c.yaml", text, TestTools(),
                     [](std::string_view, const std::string& name) -> absl::StatusOr<std::string> {
                       if (name == "TOKEN") return "s3cret";
                       return absl::NotFoundError("it is not set");
                     });
}

std::string Meaning(const Check& check, int status, std::string_view body) {
  const absl::StatusOr<CheckAnswer> answer = check.Interpret(status, body);
  if (!answer.ok()) return "broken";
  return answer->allowed ? "allow" : answer->message;
}

TEST(Check, AQuestionQuotesTheCallAndNeverExpandsIt) {
  const std::vector<Check> checks = Must(ReadChecks(kChecks));
  const json::Value facts = Must(json::Parse(R"({"tool": "exec", "grant": "ci", "jobId": "j",
      "args": {"command": "\"${grant}"}, "dryRun": false, "price": 0.01})"));
  EXPECT_EQ(json::Write(checks[0].Question(facts)),
            R"({"subject":{"type":"identity","id":"ci","properties":{"roles":["agent"],)"
            R"("payer":null}},"action":{"name":"tools/call"},"resource":{"type":"tool",)"
            R"("id":"exec","properties":{"args":{"command":"\"${grant}"},"dryRun":false,)"
            R"("price":0.01}},"context":{"jobId":"j"}})");
  EXPECT_EQ(json::Write(checks[1].Question(facts)),
            R"({"what":"exec: \"${grant}","more":[{"command":"\"${grant}"},1]})");
  EXPECT_EQ(checks[1].headers[0].second, "Bearer s3cret");
}

TEST(Check, OnlyAClearYesAllowsAndOnlyAClearNoDenies) {
  const std::vector<Check> checks = Must(ReadChecks(kChecks));
  EXPECT_EQ(Meaning(checks[0], 200, R"({"decision": true, "more": 1})"), "allow");
  EXPECT_EQ(Meaning(checks[0], 200, R"({"decision": false})"),
            R"(the check "engine" refused this call)");
  for (const char* body : {"", "true", "{}", R"({"decision": "true"})", R"({"decision": null})"}) {
    EXPECT_EQ(Meaning(checks[0], 200, body), "broken") << body;
  }
  for (const int status : {204, 302, 403, 500}) {
    EXPECT_EQ(Meaning(checks[0], status, R"({"decision": true})"), "broken") << status;
  }
  EXPECT_EQ(Meaning(checks[1], 200, R"({"score": 0.3, "clean": true})"), "allow");
  EXPECT_EQ(Meaning(checks[1], 200, R"({"score": "low", "clean": true})"), "broken");
  EXPECT_EQ(Meaning(checks[1], 200, R"({"clean": false, "why": "leak"})"),
            R"(the check "risk" refused this call: "leak")");
  EXPECT_EQ(Meaning(checks[1], 403, "Forbidden"), R"(the check "risk" refused this call)");
}

TEST(Check, AFaultIsRefusedWithItsLine) {
  const std::array<const char*, 3> edits[] = {
      {"authzen", "authzn", R"(c.yaml:3: checks[0].type must be one of)"},
      {"name: risk", "name: engine", ":6: checks[1].name is that of an earlier check"},
      {"url: http", "url: ftp", ":4: checks[0].url must start with"},
      {"500ms", "500", ":9: checks[1].timeout must be a time with its unit"},
      {"500ms", "9s", "brings the checks' total to 11s"},
      {"[exec]", "[exce]", R"(:10: checks[1].tools[0] names an unknown tool "exce")"},
      {"TOKEN", "OTHER", ":11: checks[1].headers.Authorization.env is not usable"},
      {"Bearer ", R"(a\r\nb: )", "one line of ASCII"},
      {"args.command", "args.input", R"(:12: checks[1].request.what names "args.input")"},
      {"allow_if", "deny_if", R"(:13: checks[1] has an unknown key "deny_if")"},
      {"403", "200", "deny_statuses[0] must be a whole number, 400 or more"},
      {kChecks, "checks:", "checks must be a list"},
  };
  for (const auto& [old_text, new_text, message] : edits) {
    EXPECT_THAT(ReadChecks(absl::StrReplaceAll(kChecks, {{old_text, new_text}})),
                FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
}

}  // namespace
}  // namespace tollbox::policy
