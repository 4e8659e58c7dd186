#include "payment-svc/settings.h"

#include "common/testing/support.h"

namespace tollbox::payment {
namespace {

using test::FailsWith;

absl::StatusOr<Settings> ReadWith(std::string_view overrides) {
  const test::TemporaryFolder folder;
  folder.Write("gas.key",
               "\xEF\xBB\xBF"
               "0x" +
                   std::string(64, '1') + "\r\n");
  folder.Write("test.key", "0xac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80");
  folder.Write("stripe.key", "sk_test_123");
  const std::filesystem::path files[] = {folder.Write("base.yaml", R"(
payment:
  database_url: postgresql:///tollbox
  ledger_address: unix:ledger.sock
  network: base
  pay_to: 0x19E7E376E7C213B7E7e7e46cc70A5dD086DAff2A
  rpc_url: http://127.0.0.1:1, http://127.0.0.1:2
  gas_key_file: gas.key
)"),
                                         folder.Write("more.yaml", overrides)};
  const config::Section root = test::Must(config::Section::Load(files));
  return Settings::Read(root, root.Child("payment"));
}

TEST(Settings, ReadsPricesAndFees) {
  const Settings settings = test::Must(ReadWith("payment: {prices: {exec: $0.002}}"));
  EXPECT_EQ(settings.prices.Find("exec"), 2000);
  EXPECT_EQ(settings.prices.Find("tool"), 50'000);
  EXPECT_EQ(settings.prices.Find("session:1536"), 76'800'000);
  EXPECT_EQ(settings.prices.Find("snapshot:3"), 30'000);
  for (const char* unknown :
       {"exec:2", "session:", "session:0", "session:-1", "session:9223372036854775807"}) {
    EXPECT_EQ(settings.prices.Find(unknown), std::nullopt) << unknown;
  }
  EXPECT_EQ(settings.rails->chain.max_fee_wei, 100'000'000);
  EXPECT_EQ(settings.rails->chain.rpc_urls.size(), 2U);
  EXPECT_FALSE(test::Must(ReadWith("payments: off")).rails);
}

TEST(Settings, ByDefaultGasAndFreshWalletsCanCostOnlySoMuch) {
  const RailsConfig usual = *test::Must(ReadWith("{}")).rails;
  EXPECT_EQ(usual.chain.ether_dollars, 4000);
  EXPECT_EQ(usual.chain.max_gas_percent, 50);
  EXPECT_EQ(usual.allowances.max_unsecured_debt, 5'000'000);
  EXPECT_EQ(test::Must(ReadWith("payment: {network: base-sepolia}")).rails->chain.ether_dollars, 0);
}

TEST(Settings, ALargePaymentWaitsForMoreConfirmationsThanACent) {
  const auto confirmations = [](std::string_view overrides, int64_t cents) {
    return test::Must(ReadWith(overrides)).rails->chain.ConfirmationsFor(cents * 10'000);
  };
  EXPECT_EQ(confirmations("{}", 99), 1);
  EXPECT_EQ(confirmations("{}", 100), 5);
  EXPECT_EQ(confirmations("payment: {confirmations: 9}", 100), 9);
  EXPECT_EQ(confirmations("payment: {large_payment: 20}", 100), 1);
  EXPECT_EQ(confirmations("payment: {chain_instance: local}", 100), 1);
}

TEST(Settings, RefusesWhatWouldLoseMoney) {
  const std::pair<const char*, const char*> cases[] = {
      {"pay_to: 0x19E7E376E7C213B7E7e7e46cc70A5dD086DAff2B", "checksum"},
      {"pay_to: 0x0000000000000000000000000000000000000000", "must be an address"},
      {"pay_to: 0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc", "well-known test account"},
      {"gas_key_file: test.key", "well-known test account"},
      {"stripe: {network_id: profile_1, secret_key_file: stripe.key}", "sk_live_"},
      {"tempo: {rpc_url: 'http://127.0.0.1:1'}", "tempo.pay_to"},
      {"facilitator: {url: 'http://127.0.0.1:1'}", "keep one"},
      {"facilitator: {url: 'http://127.0.0.1:1', key_id: a, key_secret_file: test.key}", "P-256"},
      {"network: ethereum", "base or base-sepolia"},
      {"prices: {exec: 1c}", "must be dollars"},
      {"prices: {exce: 1}", "exce"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(ReadWith(absl::StrCat("payment:\n  ", line)),
                FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
}

}  // namespace
}  // namespace tollbox::payment
