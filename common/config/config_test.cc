#include "common/config/config.h"

#include "common/testing/support.h"

namespace tollbox::config {
namespace {

using test::FailsWith;
constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

class ConfigTest : public testing::Test {
 protected:
  absl::StatusOr<Section> Load(std::initializer_list<std::string_view> texts) {
    std::vector<std::filesystem::path> files;
    for (const std::string_view text : texts) {
      files.push_back(folder_.Write(absl::StrCat(files.size(), ".yaml"), text));
    }
    return Section::Load(files);
  }
  test::TemporaryFolder folder_;
};

TEST_F(ConfigTest, LaterFilesOverrideKeyByKey) {
  const Section root = test::Must(Load({"a: {x: 1, y: 2}", "a: {y: 3}", "", "a:\n"}));
  EXPECT_EQ(root.Child("a").Integer("x", 0, {}), 1);
  EXPECT_EQ(root.Child("a").Integer("y", 0, {}), 3);
  EXPECT_OK(root.Finish());
}

TEST_F(ConfigTest, ReadsLists) {
  const Section root = test::Must(Load({"a: [1, 2, 3]\nb: x\nc: [[1]]", "a: [y, z]"}));
  EXPECT_THAT(root.List("a"), testing::ElementsAre("y", "z"));
  EXPECT_THAT(root.List("b"), testing::ElementsAre("x"));
  EXPECT_THAT(root.List("c"), testing::IsEmpty());
  EXPECT_THAT(root.Finish(), FailsWith(kInvalid, "0.yaml:3: c must be a list of single values"));
}

TEST_F(ConfigTest, GivesTheDefaultAsAnExampleOfASingleValue) {
  const Section root = test::Must(Load({"wait: [1s]\ndays: {a: 1}"}));
  root.Duration("wait", absl::Minutes(2));
  root.Integer("days", 0, {.min = 3});
  EXPECT_THAT(root.Finish(), FailsWith(kInvalid, "days must be a single value\n"));
  EXPECT_THAT(root.Finish(), FailsWith(kInvalid, "wait must be a single value, such as 2m"));
}

TEST_F(ConfigTest, ReadsFilesAsWindowsSavesThem) {
  folder_.Write("key", "\xEF\xBB\xBFhush\r\n");
  const Section root =
      test::Must(Load({"\xEF\xBB\xBFlive: Off\r\nwait: 2 s\r\nkey_file: key\r\n"}));
  EXPECT_FALSE(root.Flag("live", true));
  EXPECT_EQ(root.Duration("wait", absl::ZeroDuration()), absl::Seconds(2));
  EXPECT_EQ(root.Secret("key"), "hush");
  EXPECT_OK(root.Finish());
}

TEST_F(ConfigTest, NamesTheLineOfEachFault) {
  const Section root = test::Must(Load({"a:\n  slots: many\n  wait: 5\n  slost: 1\n"}));
  root.Child("a").Integer("slots", 1, {.min = 1, .max = 9});
  root.Child("a").Duration("wait", absl::Seconds(1));
  EXPECT_THAT(root.Finish(), FailsWith(kInvalid, "0.yaml:2: a.slots must be a whole number"));
  EXPECT_THAT(root.Finish(), FailsWith(kInvalid, "0.yaml:3: a.wait must be a positive time"));
  EXPECT_THAT(root.Finish(),
              FailsWith(kInvalid, "4: a.slost is not a known key; the keys here are slots, wait"));
}

TEST_F(ConfigTest, RefusesMalformedFiles) {
  EXPECT_THAT(Load({"a: 1\na: 2"}),
              FailsWith(kInvalid, R"(0.yaml:2: column 1: duplicate key "a")"));
  EXPECT_THAT(Load({"just words"}), FailsWith(kInvalid, "key: value"));
  EXPECT_THAT(Load({"a: &a {b: *a}"}), FailsWith(kInvalid, "too large"));
  EXPECT_THAT(Load({"{a: 1}\n,"}), FailsWith(kInvalid, "0.yaml:2: column 1: this cannot stand"));
  EXPECT_THAT(Load({"a: !x"}), FailsWith(kInvalid, "put text that has a ! in quotes"));
}

TEST_F(ConfigTest, NamesATabAndItsLine) {
  for (const char* text : {"a:\n  b: 1\n\tc: 2", "a:\n  b: 1\n  \tc: 2"}) {
    EXPECT_THAT(Load({text}), FailsWith(kInvalid, "0.yaml:3: "));
    EXPECT_THAT(Load({text}), FailsWith(kInvalid, "replace this tab"));
  }
  EXPECT_EQ(test::Must(Load({"# JSON.\n{\n\t\"a\": 1\n}"})).Text("a", ""), "1");
  EXPECT_EQ(test::Must(Load({"a: |\n  x\n  \ty"})).Text("a", ""), "x\n\ty");
}

TEST_F(ConfigTest, KeepsWordsAsTheyAreWritten) {
  const Section root = test::Must(Load({"a: 1E5\nb: [TRUE, 010]\n---\nc: !!int 1"}));
  EXPECT_EQ(root.Text("a", ""), "1E5");
  EXPECT_THAT(root.List("b"), testing::ElementsAre("TRUE", "010"));
  EXPECT_EQ(root.Integer("c", 0, {}), 1);
}

TEST_F(ConfigTest, RefusesASecretInPlaceWithoutQuotingIt) {
  const Section root = test::Must(Load({"key: hush"}));
  EXPECT_EQ(root.Secret("key"), std::nullopt);
  EXPECT_THAT(root.Finish(), FailsWith(kInvalid, "use key_file or key_env"));
  EXPECT_THAT(root.Finish(), testing::Not(FailsWith(kInvalid, "hush")));
}

TEST_F(ConfigTest, TheLatestFormOfASecretWins) {
  folder_.Write("url", "from-file");
  EXPECT_EQ(test::Must(Load({"url: plain", "url_file: url"})).TextOrSecret("url"), "from-file");
  EXPECT_EQ(test::Must(Load({"url_file: url", "url: plain"})).TextOrSecret("url"), "plain");
  EXPECT_EQ(test::Must(Load({"url_env: UNSET", "url_file: url"})).Secret("url"), "from-file");
}

}  // namespace
}  // namespace tollbox::config
