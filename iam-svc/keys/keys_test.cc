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
    return settings.ok() ? Keys(*database_).Import(settings->keys, now_) : settings.status();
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

TEST_F(KeysTest, ABadSettingIsRefusedWithItsLine) {
  folder_.Write("short", "hunter2");
  folder_.Write("empty.json", "");
  folder_.Write("policy.json", R"({"version": "1", "default": "deny", "tools": {"exce": {}}})");
  const std::pair<const char*, const char*> cases[] = {
      {"keys: {a: {key_file: short}}", ":2: keys.a.key_file must hold one line of 16 or more"},
      {"keys: {a: {key_file: first}, b: {key_file: first}}", "holds the same key as a"},
      {"keys: {a: {billing: internal}}", "keys.a.key_file must be set"},
      {"keys: {a: {key: hunter2}}", "keys.a.key is a secret"},
      {"keys: {a: {key_file: first, billing: free}}", "must be internal or per_call"},
      {"policy_file: absent.json", ":2: policy_file is not usable"},
      {"policy_file: empty.json", "empty.json:1: column 1: the text is empty"},
      {"policy_file: policy.json", R"(policy.json:1: tools has an unknown tool "exce"; did you)"},
  };
  for (const auto& [lines, message] : cases) {
    const absl::Status status = Start(lines);
    EXPECT_THAT(status, FailsWith(absl::StatusCode::kInvalidArgument, message));
    EXPECT_THAT(status.message(), Not(AnyOf(HasSubstr("hunter2"), HasSubstr(kFirst))));
  }
}

}  // namespace
}  // namespace tollbox::iam
