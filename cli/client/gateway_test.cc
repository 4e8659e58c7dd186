#include "cli/client/gateway.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/testing/support.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/usdc.h"

namespace tollbox::cli {
namespace {

using absl::StatusCode;
using http_client::Response;
using test::FailsWith;
using test::Must;

constexpr char kPayee[] = "0x3C44CdDdB6a900fa2b585dd299e03d12FA4293BC";

json::Value Offer(const json::Object& changes = {}) {
  json::Value offer =
      json::Object{{"scheme", "exact"}, {"network", "eip155:84532"},
                   {"amount", "10000"}, {"asset", "0x036CbD53842c5426634e7929541eC2318f3dCF7e"},
                   {"payTo", kPayee},   {"maxTimeoutSeconds", 300}};
  for (const auto& [name, value] : changes) offer.Set(name, value);
  return offer;
}

Response Quote(const json::Array& offers = {Offer()}) {
  const json::Value header = json::Object{{"x402Version", 2}, {"accepts", offers}};
  return {.status = 402,
          .headers = {{"payment-required", absl::Base64Escape(json::Write(header))}}};
}

class GatewayTest : public testing::Test {
 protected:
  // Answers with `replies` in turn, and then with the last again.
  absl::StatusOr<Reply> Send(const std::vector<absl::StatusOr<Response>>& replies) {
    sent_.clear();
    gateway_.transport = [&](const http_client::Request& request) {
      sent_.push_back(request);
      return replies[std::min(sent_.size(), replies.size()) - 1];
    };
    return gateway_.Send(
        {.method = "POST", .route = "/exec", .body = "{}", .idempotency_key = "k"});
  }

  json::Value LastPayment() const {
    std::string text;
    EXPECT_EQ(sent_.back().headers.back().first, "PAYMENT-SIGNATURE");
    EXPECT_TRUE(absl::Base64Unescape(sent_.back().headers.back().second, &text));
    return Must(json::Parse(text));
  }

  absl::Time now_ = absl::FromUnixSeconds(1000);
  std::vector<http_client::Request> sent_;
  Gateway gateway_ = {.wallet = evm::PrivateKey::Parse(std::string(64, '1')),
                      .cap = 10000,
                      .patience = absl::Seconds(10),
                      .now = [this] { return now_; },
                      .sleep = [this](absl::Duration time) { now_ += time; }};
};

TEST_F(GatewayTest, SignsTheFirstOfferThatItCanPay) {
  const json::Value delegated =
      Offer({{"extra", json::Object{{"assetTransferMethod", "erc7710"}}}});
  const Reply reply = Must(
      Send({Quote({delegated, Offer({{"amount", "10001"}}), Offer()}), Response{.status = 200}}));
  EXPECT_EQ(reply.payment.value().amount, 10000);

  const json::Value payment = LastPayment();
  EXPECT_EQ(payment["accepted"], Offer());
  const evm::TransferAuthorization expected = {
      .from = gateway_.wallet->address(),
      .to = evm::Address::Parse(kPayee).value(),
      .value = evm::Word(10000),
      .valid_before = evm::Word(1300),
      .nonce = evm::Word::ParseHex(payment["payload"]["authorization"]["nonce"].Text()).value()};
  const auto signature =
      evm::Signature::FromBytes(crypto::FromHex(payment["payload"]["signature"].Text()).value());
  EXPECT_EQ(evm::RecoverSigner(expected.Digest(evm::FindNetwork("base-sepolia")->usdc), *signature),
            expected.from);
}

TEST_F(GatewayTest, PaysNothingOverTheCapOrInAnotherToken) {
  for (const json::Object& change : std::vector<json::Object>{{{"amount", "10001"}},
                                                              {{"amount", "18446744073709551617"}},
                                                              {{"amount", "-1"}},
                                                              {{"asset", kPayee}},
                                                              {{"network", "eip155:1"}},
                                                              {{"scheme", "upto"}},
                                                              {{"payTo", nullptr}}}) {
    EXPECT_THAT(Send({Quote({Offer(change)})}), FailsWith(StatusCode::kFailedPrecondition, ""));
    EXPECT_EQ(sent_.size(), 1) << json::Write(change);
  }
  EXPECT_THAT(Send({Response{.status = 402}}),
              FailsWith(StatusCode::kFailedPrecondition, "no x402 v2 offer"));
}

TEST_F(GatewayTest, BoundsAPaymentsLife) {
  ASSERT_OK(Send({Quote({Offer({{"maxTimeoutSeconds", INT64_MAX}})}), Response{.status = 200}}));
  EXPECT_EQ(LastPayment()["payload"]["authorization"]["validBefore"].Text(), "4600");
}

TEST_F(GatewayTest, RetriesWithTheSamePaymentAndKey) {
  const Response busy = {.status = 503, .headers = {{"retry-after", "3"}}};
  EXPECT_EQ(
      Must(Send({Quote(), busy, absl::UnavailableError("reset"), Response{.status = 200}})).status,
      200);
  ASSERT_EQ(sent_.size(), 4);
  EXPECT_THAT(sent_[1].headers, testing::Contains(testing::Pair("Idempotency-Key", "k")));
  EXPECT_EQ(sent_[2].headers, sent_[1].headers);
  EXPECT_EQ(sent_[3].headers, sent_[1].headers);
  EXPECT_EQ(now_, absl::FromUnixSeconds(1004));
}

TEST_F(GatewayTest, NeverSignsTwice) {
  EXPECT_EQ(Must(Send({Quote()})).status, 402);
  EXPECT_EQ(sent_.size(), 2);
}

TEST_F(GatewayTest, GivesUpInTime) {
  EXPECT_EQ(Must(Send({Response{.status = 503, .headers = {{"retry-after", "9999"}}}})).status,
            503);
  EXPECT_EQ(now_, absl::FromUnixSeconds(1010));
  EXPECT_THAT(Send({absl::UnavailableError("refused")}),
              FailsWith(StatusCode::kUnavailable, "refused"));
  EXPECT_EQ(sent_.size(), 1);
}

}  // namespace
}  // namespace tollbox::cli
