#include "iam-svc/settings.h"
#include "iam-svc/testing/iam_fixture.h"

namespace tollbox::iam {
namespace {

using test::FailsWith;
using test::Must;
using testing::HasSubstr;

constexpr char kFirst[] = "first-0123456789abcdef";
constexpr char kSecond[] = "second-0123456789abcdef";

class KeysTest : public IamTest {
 protected:
  KeysTest() {
    folder_.Write("first", absl::StrCat("\xEF\xBB\xBF", kFirst, "\r\n"));
    folder_.Write("second", kSecond);
  }

  // Does what start-up does with these lines of the `iam` section.
  absl::Status Start(std::string_view lines) {
    const std::filesystem::path files[] = {
        folder_.Write("config.yaml", absl::StrCat("database_url: x\n", lines))};
    const absl::StatusOr<Settings> settings = ReadSettings(Must(config::Section::Load(files)));
    if (!settings.ok()) return settings.status();
    const absl::Status loaded = RuleSet::Open(settings->files, iam_.metrics).status();
    if (!loaded.ok()) return loaded;
    return database_->Transact([&](postgres::Transaction& transaction) {
      keys::Import(transaction, settings->keys, now_);
    });
  }

  static v1::CreateKeyRequest Named(std::string_view grant) {
    v1::CreateKeyRequest request;
    request.mutable_grant()->set_name(grant);
    request.mutable_grant()->set_billing(job::v1::BILLING_INTERNAL);
    return request;
  }

  absl::Status Revoke(std::string_view key) {
    v1::RevokeKeyRequest request;
    request.set_key_id(iam_.Authenticate(key).caller().key_id());
    return SyncWait(iam_.access.RevokeKey(request)).status();
  }

  const test::TemporaryFolder folder_;
  Replica iam_{*this, {}};
};

TEST_F(KeysTest, AKeyNamesItsGrantAndIsStoredHashed) {
  ASSERT_OK(
      Start("keys: {ops: {key_file: first, billing: internal, admin: yes},"
            " shop: {key_file: second}}"));
  const job::v1::Caller ops = iam_.Authenticate(kFirst).caller();
  EXPECT_EQ(ops.grant(), "ops");
  EXPECT_EQ(ops.billing(), job::v1::BILLING_INTERNAL);
  EXPECT_TRUE(ops.admin());
  const job::v1::Caller shop = iam_.Authenticate(kSecond).caller();
  EXPECT_EQ(shop.billing(), job::v1::BILLING_PER_CALL);
  EXPECT_FALSE(shop.admin());
  EXPECT_NE(shop.key_id(), ops.key_id());

  EXPECT_THAT(Select("SELECT string_agg(keys::text, ' ') AS answer FROM keys"),
              AllOf(HasSubstr(ops.key_id()), Not(HasSubstr(kFirst)),
                    Not(HasSubstr(absl::BytesToHexString(kFirst)))));
}

TEST_F(KeysTest, AnAccountKeepsItsLatestHundredKeys) {
  const auto issue = [&](std::string_view account) {
    v1::CreateKeyRequest request = Named("wallet:0xa1");
    request.mutable_grant()->set_billing(job::v1::BILLING_ACCOUNT);
    request.mutable_grant()->set_account_id(account);
    return Must(SyncWait(iam_.access.CreateKey(request))).api_key();
  };
  const std::string of_another = issue("another");
  std::vector<std::string> issued(101);
  for (std::string& key : issued) key = issue("busy");
  EXPECT_FALSE(iam_.Authenticate(issued[0]).has_caller());
  EXPECT_TRUE(iam_.Authenticate(issued[1]).has_caller());
  EXPECT_TRUE(iam_.Authenticate(of_another).has_caller());
  EXPECT_EQ(Select("SELECT count(*) AS answer FROM keys"), "101");
}

TEST_F(KeysTest, AnyOtherKeyIs401) {
  ASSERT_OK(Start("keys: {ops: {key_file: first}}"));
  const std::string key = kFirst;
  for (const std::string& wrong : {std::string(), key.substr(1), key + '\0', key + "\xFF'"}) {
    const job::v1::Problem refusal = iam_.Authenticate(wrong).refusal();
    EXPECT_EQ(refusal.status(), 401);
    EXPECT_EQ(refusal.code(), "invalid_api_key");
  }
}

TEST_F(KeysTest, TheConfigurationsLatestWordHoldsOnEveryReplica) {
  ASSERT_OK(Start("keys: {ops: {key_file: first, admin: yes}}"));
  const std::string id = iam_.Authenticate(kFirst).caller().key_id();
  ASSERT_OK(Start("keys: {ops: {key_file: first}}"));
  EXPECT_EQ(iam_.Authenticate(kFirst).caller().key_id(), id);
  EXPECT_FALSE(iam_.Authenticate(kFirst).caller().admin());

  ASSERT_OK(Start("keys: {ops: {key_file: second}}"));
  EXPECT_TRUE(iam_.Authenticate(kFirst).has_refusal());
  EXPECT_EQ(iam_.Authenticate(kSecond).caller().grant(), "ops");

  ASSERT_OK(Start(""));
  EXPECT_TRUE(iam_.Authenticate(kSecond).has_refusal());
}

TEST_F(KeysTest, AGrantsTermsReachItsCaller) {
  ASSERT_OK(
      Start("keys: {bridge: {key_file: first, billing: external, protocol: acp,"
            " network: off, limits: {timeout: 5m, memory_mib: 1024}}}"));
  const job::v1::Caller caller = iam_.Authenticate(kFirst).caller();
  EXPECT_EQ(caller.billing(), job::v1::BILLING_EXTERNAL);
  EXPECT_EQ(caller.external_protocol(), "acp");
  EXPECT_EQ(caller.network(), job::v1::NETWORK_PERMISSION_DENIED);
  EXPECT_EQ(caller.ceilings().wall_time().seconds(), 300);
  EXPECT_EQ(caller.ceilings().memory_bytes(), 1 << 30);
}

TEST_F(KeysTest, ACreatedKeyOutlivesRestartsAndEndsAtItsExpiry) {
  v1::CreateKeyRequest request = Named("a");
  request.mutable_grant()->set_billing(job::v1::BILLING_ACCOUNT);
  request.mutable_grant()->set_account_id("account-1");
  request.mutable_grant()->mutable_expire_time()->set_seconds(absl::ToUnixSeconds(now_) + 60);
  const std::string key = Must(SyncWait(iam_.access.CreateKey(request))).api_key();
  ASSERT_OK(Start(""));
  now_ += absl::Seconds(59);
  EXPECT_EQ(iam_.Authenticate(key).caller().account_id(), "account-1");
  now_ += absl::Seconds(1);
  EXPECT_TRUE(iam_.Authenticate(key).has_refusal());
  EXPECT_THAT(SyncWait(iam_.access.CreateKey(request)),
              FailsWith(absl::StatusCode::kInvalidArgument, "in the future"));
}

TEST_F(KeysTest, AKeysOwnPolicyHoldsOnEveryReplica) {
  v1::CreateKeyRequest request = Named("a");
  request.mutable_policy()->set_name("own.yaml");
  request.mutable_policy()->set_content("version: 1\ndefault: deny\ntools: {exce: {}}");
  EXPECT_THAT(SyncWait(iam_.access.CreateKey(request)),
              FailsWith(absl::StatusCode::kInvalidArgument, "own.yaml:3: "));
  request.mutable_policy()->set_content("version: 1\ndefault: deny\ntools: {exec: {}}");
  const std::string key = Must(SyncWait(iam_.access.CreateKey(request))).api_key();
  Replica other(*this, {});
  EXPECT_EQ(other.Call(other.Authenticate(key).caller(), "exec"), 200);
  EXPECT_EQ(other.Call(other.Authenticate(key).caller(), "hash_generate"), 403);
}

TEST_F(KeysTest, ARevokedKeyStaysRevokedThoughTheConfigurationStillListsIt) {
  constexpr char kKeys[] = "keys: {ops: {key_file: first, admin: yes}, bot: {key_file: second}}";
  ASSERT_OK(Start(kKeys));
  ASSERT_OK(Revoke(kSecond));
  for (const char* lines : {kKeys, "", kKeys}) {
    ASSERT_OK(Start(lines));
    EXPECT_TRUE(iam_.Authenticate(kSecond).has_refusal());
  }
  EXPECT_THAT(Revoke(kFirst), FailsWith(absl::StatusCode::kFailedPrecondition, "config"));
}

TEST_F(KeysTest, PagesListEachLiveKeyOnce) {
  for (const char* name : {"a", "b", "c", "d", "e"}) {
    const std::string key = Must(SyncWait(iam_.access.CreateKey(Named(name)))).api_key();
    if (*name == 'c') ASSERT_OK(Revoke(key));
  }
  std::string names;
  v1::ListKeysRequest request;
  request.set_page_size(2);
  do {
    const v1::ListKeysResponse page = Must(SyncWait(iam_.access.ListKeys(request)));
    for (const v1::Key& key : page.keys()) names += key.grant().name();
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  EXPECT_EQ(names, "abde");
}

TEST_F(KeysTest, ABadSettingIsRefusedWithItsLine) {
  folder_.Write("short", "hunter2");
  folder_.Write("empty.json", "");
  folder_.Write("policy.json", R"({"version": "1", "default": "deny", "tools": {"exce": {}}})");
  const std::pair<const char*, const char*> cases[] = {
      {"keys: {a: {key_file: short}}", ":2: keys.a.key_file must hold one line of 16 or more"},
      {"keys: {a: {key_file: first}, b: {key_file: first}}", "holds the same key as a"},
      {"keys: {a: {billing: internal}}", "keys.a.key_file must be set"},
      {"keys: {a: {key: hunter2}}", "keys.a.key is a secret"},
      {"keys: {a: {key_file: first, billing: free}}", "must be internal, per_call, account"},
      {"keys: {a: {key_file: first, billing: external}}", "and a protocol, such as acp, go"},
      {"keys: {a: {key_file: first, billing: external, protocol: x402}}", "none of Tollbox's own"},
      {"keys: {a: {key_file: first, account: b}}", "and an account's id go together"},
      {"keys: {a: {key_file: first, limits: {memory_mib: 1}}}", "memory, in MiB, must be from 16"},
      {"keys: {a: {key_file: first, expires: soon}}", "keys.a.expires must be a time"},
      {"keys: {a: {key_file: first, policy_file: policy.json}}", "unknown tool"},
      {"policy_file: absent.json", ":2: policy_file is not usable"},
      {"policy_file: empty.json", "empty.json:1: column 1: the text is empty"},
      {"policy_file: policy.json", R"(policy.json:1: tools.exce names an unknown tool "exce")"},
  };
  for (const auto& [lines, message] : cases) {
    const absl::Status status = Start(lines);
    EXPECT_THAT(status, FailsWith(absl::StatusCode::kInvalidArgument, message));
    EXPECT_THAT(status.message(), Not(AnyOf(HasSubstr("hunter2"), HasSubstr(kFirst))));
  }
}

}  // namespace
}  // namespace tollbox::iam
