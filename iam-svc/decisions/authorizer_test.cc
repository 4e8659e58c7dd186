#include "iam-svc/testing/iam_fixture.h"

namespace tollbox::iam {
namespace {

using test::Must;
using testing::HasSubstr;
using AuthorizerTest = IamTest;

constexpr char kPolicy[] = R"({"version": "1", "default": "deny",
    "tools": {"exec": {"limits": [{"counter": "rate", "window": "minute", "max": 1}]},
              "hash_generate": {}},
    "all_tools": {"limits": [{"counter": "rate", "window": "hour", "max": 2}]}})";

TEST_F(AuthorizerTest, WithNoPolicyAllIsAllowed) {
  Replica iam(*this, {});
  const v1::AuthorizeResponse response = Must(iam.Authorize(WithKey("a"), "exec", "job"));
  EXPECT_EQ(response.allowed().rule(), "default");
  EXPECT_EQ(response.allowed().policy_digest(), "");
}

TEST_F(AuthorizerTest, AnAnswerSaysWhy) {
  Replica iam(*this, {kPolicy});
  const job::v1::Decision allowed = Must(iam.Authorize(WithKey("a"), "exec", "1")).allowed();
  EXPECT_EQ(allowed.rule(), "tools.exec");
  EXPECT_EQ(allowed.policy_digest(), Must(SyncWait(iam.authorizer.PolicyOf({})))->digest);

  const job::v1::Problem denied = Must(iam.Authorize(WithKey("a"), "sandbox.run", "2")).refusal();
  EXPECT_EQ(denied.status(), 403);
  EXPECT_EQ(denied.code(), "denied");
  EXPECT_EQ(denied.fields_json(), R"({"rule":"default","iamApproved":false})");

  now_ += absl::Milliseconds(17'500);
  const job::v1::Problem limited = Must(iam.Authorize(WithKey("a"), "exec", "3")).refusal();
  EXPECT_EQ(limited.status(), 429);
  EXPECT_EQ(limited.code(), "rate_limited");
  EXPECT_EQ(limited.retry_after().seconds(), 43);
  EXPECT_EQ(limited.detail(),
            "the limit of 1 call per minute (tools.exec.limits[0]) is used up; try again in 43s");
}

TEST_F(AuthorizerTest, ACallCountsAgainstAllItsLimitsOrNone) {
  Replica iam(*this, {kPolicy});
  EXPECT_EQ(iam.Call(WithKey("a")), 200);
  EXPECT_EQ(iam.Call(WithKey("a")), 429);
  EXPECT_EQ(iam.Call(WithKey("a"), "sandbox.run"), 403);
  now_ += absl::Minutes(1);
  EXPECT_EQ(iam.Call(WithKey("a")), 200);
  EXPECT_EQ(iam.Call(WithKey("a"), "hash_generate"), 429);
  // Both are full now, and the wait is for the later one.
  EXPECT_EQ(Must(iam.Authorize(WithKey("a"), "exec", "job")).refusal().retry_after().seconds(),
            59 * 60);
  now_ += absl::Minutes(59);
  EXPECT_EQ(iam.Call(WithKey("a")), 200);
}

TEST_F(AuthorizerTest, EachGrantWalletAndAddressHasItsOwnCount) {
  Replica iam(*this, {kPolicy});
  for (const int status : {200, 429}) {
    for (const job::v1::Caller& caller : {WithKey("a"), WithKey("0xab"), WithPayer("0xab"),
                                          WithPayer("0xcd"), FromAddress("192.0.2.1")}) {
      EXPECT_EQ(iam.Call(caller), status) << caller.DebugString();
    }
  }
  EXPECT_EQ(iam.Call(WithPayer("0xAB")), 429);
  job::v1::Caller key_and_new_wallet = WithKey("a");
  key_and_new_wallet.set_payer("0xef");
  EXPECT_EQ(iam.Call(key_and_new_wallet), 429);
}

TEST_F(AuthorizerTest, FreeCallsAreLimitedByAddress) {
  Replica iam(*this, {.authorizer = {.free_calls_per_minute = 1}});
  const std::pair<const char*, int> calls[] = {
      {"192.0.2.1", 200},   {"192.0.2.1", 429},       {"::ffff:192.0.2.1", 429}, {"192.0.2.2", 200},
      {"2001:db8::1", 200}, {"[2001:DB8::9:2]", 429}, {"2001:db8:0:1::1", 200},
  };
  for (const auto& [address, status] : calls) {
    EXPECT_EQ(iam.Call(FromAddress(address)), status) << address;
  }
  EXPECT_EQ(iam.Call(WithKey("a")), 200);
  EXPECT_EQ(iam.Call(WithPayer("0xab")), 200);
  now_ += absl::Minutes(1);
  EXPECT_EQ(iam.Call(FromAddress("192.0.2.1")), 200);
}

TEST_F(AuthorizerTest, FreeCallsCanBeTurnedOff) {
  Replica iam(*this, {.authorizer = {.free_calls_per_minute = 0}});
  EXPECT_EQ(iam.Call(FromAddress("192.0.2.1")), 403);
  EXPECT_EQ(iam.Call(WithKey("a")), 200);
}

TEST_F(AuthorizerTest, ACheckOnCommandsRefusesInputAndCellsUntilThePolicyListsThem) {
  for (const std::string shell : {"exec", "sandbox_exec"}) {
    // It is never asked.
    const std::string checks =
        "checks: [{name: guard, type: authzen, url: 'http://127.0.0.1:1/', tools: [" + shell +
        "]}]";
    Replica iam(*this, {"version: 1\ndefault: allow\ntools: {sandbox_code: {}}", checks});
    const job::v1::Problem refusal =
        Must(iam.Authorize(WithKey("a"), "sandbox_input", "1")).refusal();
    EXPECT_EQ(refusal.status(), 403);
    EXPECT_THAT(refusal.detail(), HasSubstr("a check on " + shell));
    EXPECT_THAT(refusal.detail(), HasSubstr("name sandbox_input in the policy"));
    EXPECT_EQ(iam.Call(WithKey("a"), "sandbox_code"), 200);
    EXPECT_EQ(iam.Call(WithKey("a"), "sandbox_pause"), 200);
  }
}

TEST_F(AuthorizerTest, AnEditIsTakenUpOnceItIsStillAndABadOneChangesNothing) {
  Replica iam(*this, {"version: 1\ndefault: deny"});
  iam.folder.Write("policy", "version: 1\ndefault: allow");
  iam.rule_set->Reload();
  EXPECT_EQ(iam.Call(WithKey("a")), 403);
  iam.rule_set->Reload();
  EXPECT_EQ(iam.Call(WithKey("a")), 200);

  iam.folder.Write("policy", "version: 1\ndefault: deny\ntols: {}");
  for (int poll = 0; poll < 4; ++poll) iam.rule_set->Reload();
  std::filesystem::remove(iam.folder.path() / "policy");
  for (int poll = 0; poll < 4; ++poll) iam.rule_set->Reload();
  EXPECT_EQ(iam.Call(WithKey("a")), 200);
  EXPECT_EQ(iam.metrics.reloads[ReloadResult::kRefused].Value(), 2);
  EXPECT_EQ(iam.metrics.refused_files.Value(), 1);
}

TEST_F(AuthorizerTest, APolicyThatCannotBeFoundIsAFaultAndNotTheServersPolicy) {
  job::v1::Caller caller = WithKey("a");
  caller.set_policy("/etc/tollbox/other.yaml");
  EXPECT_THAT(Replica(*this, {}).Authorize(caller, "exec", "job"),
              test::FailsWith(absl::StatusCode::kInternal, "other.yaml"));
}

TEST_F(AuthorizerTest, ABrokenDatabaseIsAFaultAndNotAVerdict) {
  Replica iam(*this, {kPolicy});
  ASSERT_OK(database_->Transact([](postgres::Transaction& transaction) {
    transaction.ExecuteScript("DROP TABLE counters");
  }));
  EXPECT_THAT(iam.Authorize(WithKey("a"), "exec", "job").status().message(),
              HasSubstr("PostgreSQL"));
  EXPECT_EQ(iam.metrics.decisions[DecisionResult::kFailed].Value(), 1);
}

}  // namespace
}  // namespace tollbox::iam
