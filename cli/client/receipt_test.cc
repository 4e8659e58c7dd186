#include "cli/client/receipt.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/testing/support.h"
#include "libs/crypto/crypto.h"
#include "libs/tlog/merkle.h"

namespace tollbox::cli {
namespace {

using test::Must;

auto NotVerified(const char* reason) {
  return test::FailsWith(absl::StatusCode::kUnauthenticated, reason);
}

// A log of two entries, of which the second is a job's receipt.
class ReceiptTest : public testing::Test {
 protected:
  absl::StatusOr<ProvedReceipt> Prove() const {
    const json::Value body =
        json::Object{{"receipt", entry_}, {"tlogProof", tlog::FormatProof(proof_)}};
    const Gateway gateway = {.transport = [&](const http_client::Request&) {
      return http_client::Response{.status = 200, .body = json::Write(body)};
    }};
    return ProveExchange(gateway, request_, reply_, key_.verifier());
  }

  std::string Digest(std::string_view text) const {
    return crypto::ToHex(crypto::Sha256({salt_, text}));
  }

  const tlog::SignerKey key_ = Must(tlog::SignerKey::Generate("example.com/log"));
  const std::string salt_ = std::string(32, 's');
  std::string entry_ = json::Canonical(json::Object{
      {"kind", "job"},
      {"jobId", "j"},
      {"operation", "exec"},
      {"payment", json::Object{{"protocol", "x402"}, {"amount", "10000"}}},
      {"requestDigest", Digest(R"({"operation":"exec","request":{"command":"ls","cwd":"/"}})")},
      {"replyDigest", Digest(R"({"exitCode":0,"stdout":"hi"})")}});
  const std::string root_ = tlog::NodeHash(tlog::LeafHash("first"), tlog::LeafHash(entry_));
  tlog::Proof proof_ = {1, {tlog::LeafHash("first")}, tlog::SignCheckpoint(2, root_, key_)};
  json::Value request_ = json::Object{{"cwd", "/"}, {"command", "ls"}};
  json::Value reply_ = json::Object{{"stdout", "hi"},
                                    {"exitCode", 0},
                                    {"jobId", "j"},
                                    {"replayed", true},
                                    {"charged", true},
                                    {"paymentProtocol", "x402"},
                                    {"proofHash", crypto::ToHex(tlog::LeafHash(entry_))},
                                    {"proofSalt", crypto::ToHex(salt_)}};
};

TEST_F(ReceiptTest, AcceptsATrueExchange) { EXPECT_EQ(Must(Prove()).inclusion.index, 1); }

TEST_F(ReceiptTest, RefusesAChangedRequest) {
  request_.Set("cwd", "/tmp");
  EXPECT_THAT(Prove(), NotVerified("the request"));
}

TEST_F(ReceiptTest, RefusesAChangedReply) {
  reply_.Set("stdout", "ho");
  EXPECT_THAT(Prove(), NotVerified("the reply differs"));
}

TEST_F(ReceiptTest, RefusesAReplyThatDeniesTheCharge) {
  reply_.Set("charged", false);
  EXPECT_THAT(Prove(), NotVerified("charged differs from the receipt, which has true"));
}

TEST_F(ReceiptTest, RefusesAnotherProtocol) {
  reply_.Set("paymentProtocol", "mpp");
  EXPECT_THAT(Prove(), NotVerified("paymentProtocol"));
}

TEST_F(ReceiptTest, NamesWhatItCannotCheck) {
  EXPECT_THAT(UncoveredFields(Must(Prove()).receipt, reply_), testing::ElementsAre("replayed"));
}

TEST_F(ReceiptTest, RefusesAnotherJobsId) {
  reply_.Set("jobId", "k");
  EXPECT_THAT(Prove(), NotVerified("jobId"));
}

TEST_F(ReceiptTest, RefusesAnotherEntryOfTheSameLog) {
  proof_ = {0, {tlog::LeafHash(entry_)}, proof_.checkpoint};
  entry_ = "first";
  EXPECT_THAT(Prove(), NotVerified("another hash"));
}

TEST_F(ReceiptTest, RefusesABrokenProof) {
  proof_.hashes = {tlog::LeafHash("other")};
  EXPECT_THAT(Prove(), NotVerified(""));
}

TEST_F(ReceiptTest, RefusesASoundProofUnderAnotherKey) {
  proof_.checkpoint =
      tlog::SignCheckpoint(2, root_, Must(tlog::SignerKey::Generate("example.com/log")));
  EXPECT_THAT(Prove(), NotVerified(""));
}

}  // namespace
}  // namespace tollbox::cli
