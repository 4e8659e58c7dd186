#include "cli/client/log_follower.h"

#include <absl/strings/escaping.h>

#include "common/testing/support.h"
#include "libs/tlog/merkle.h"

namespace tollbox::cli {
namespace {

using test::Must;
using testing::HasSubstr;
using testing::Optional;

class FindForkTest : public testing::Test {
 protected:
  absl::StatusOr<std::optional<std::string>> Compare(const tlog::Checkpoint& remembered,
                                                     const tlog::Checkpoint& latest,
                                                     int status = 200) const {
    const json::Value proof = json::Object{{"hashes", json::Array{absl::Base64Escape(second_)}}};
    const Gateway gateway = {.transport = [&](const http_client::Request&) {
      return http_client::Response{.status = status, .body = json::Write(proof)};
    }};
    return FindFork(gateway, remembered, latest);
  }

  const std::string second_ = tlog::LeafHash("second");
  const tlog::Checkpoint empty_{.size = 0, .root = tlog::FoldHashes({})};
  const tlog::Checkpoint one_{.size = 1, .root = tlog::LeafHash("first")};
  const tlog::Checkpoint other_{.size = 1, .root = tlog::LeafHash("other")};
  const tlog::Checkpoint two_{.size = 2, .root = tlog::NodeHash(one_.root, second_)};
};

TEST_F(FindForkTest, AcceptsGrowthAndAStaleCheckpoint) {
  EXPECT_EQ(Must(Compare(empty_, one_)), std::nullopt);
  EXPECT_EQ(Must(Compare(one_, one_)), std::nullopt);
  EXPECT_EQ(Must(Compare(one_, two_)), std::nullopt);
  EXPECT_EQ(Must(Compare(two_, one_)), std::nullopt);
}

TEST_F(FindForkTest, FindsARewriteAtAnySize) {
  EXPECT_THAT(Must(Compare(one_, other_)), Optional(HasSubstr("two different logs")));
  EXPECT_THAT(Must(Compare(other_, two_)), Optional(HasSubstr("does not start with")));
  EXPECT_THAT(Must(Compare(two_, other_)), Optional(HasSubstr("does not start with")));
}

TEST_F(FindForkTest, FindsLostEntries) {
  EXPECT_THAT(Must(Compare(two_, one_, 404)), Optional(HasSubstr("went back from 2")));
  EXPECT_THAT(Must(Compare(two_, empty_)), Optional(HasSubstr("went back from 2")));
}

TEST_F(FindForkTest, AnOutageIsNeitherAForkNorAProof) {
  EXPECT_THAT(Compare(one_, two_, 503), test::FailsWith(absl::StatusCode::kUnavailable, "503"));
  EXPECT_FALSE(Compare(one_, two_, 404).ok());
}

TEST(Follower, AStaleCheckpointBringsNoRetiredKeyBack) {
  const tlog::SignerKey retired = Must(tlog::SignerKey::Generate("example.com/log"));
  const tlog::SignerKey current = Must(tlog::SignerKey::Generate("example.com/log"));
  const auto head = [](uint64_t size, const tlog::SignerKey& key) {
    const std::string note = tlog::SignCheckpoint(size, tlog::LeafHash("root"), key);
    return Must(SignedHead::Open(note, key.verifier()));
  };
  EXPECT_EQ(Must(LaterOf(head(9, current), head(8, current))).note, head(9, current).note);
  EXPECT_EQ(Must(LaterOf(head(8, retired), head(9, current))).note, head(9, current).note);
  EXPECT_TRUE(absl::IsUnavailable(LaterOf(head(9, retired), head(8, current)).status()));
}

}  // namespace
}  // namespace tollbox::cli
