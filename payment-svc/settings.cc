#include "payment-svc/settings.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/service/network.h"
#include "libs/evm/dollars.h"

namespace tollbox::payment {
namespace {

// The accounts of anvil's and Hardhat's default mnemonic, whose keys everyone has.
constexpr std::string_view kTestAccounts[] = {
    "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266", "0x70997970C51812dc3A010C7d01b50e0d17dc79C8",
    "0x3C44CdDdB6a900fa2b585dd299e03d12FA4293BC", "0x90F79bf6EB2c4f870365E785982E1f101E93b906",
    "0x15d34AAf54267DB7D7c367839AAf71A00a2C6A65", "0x9965507D1a55bcC2695C58ba16FB37d819B0A4dc",
    "0x976EA74026E726554dB657fA54763abd0C3a0aa9", "0x14dC79964da2C08b23698B3D3cc7Ca32193d9955",
    "0x23618e81E3f5cdF7f54C3d65f7FBc0aBf5B21E8f", "0xa0Ee7A142d267C1f36714E4a8F75612F20a79720",
};

bool IsTestAccount(const evm::Address& address) {
  return std::ranges::contains(kTestAccounts, address.ToString());
}

evm::Address ReadAddress(const config::Section& section, std::string_view key) {
  const std::string text = section.RequiredText(key);
  const std::optional<evm::Address> address = evm::Address::Parse(text);
  const bool has_checksum = std::ranges::any_of(text, absl::ascii_isupper);
  if (!text.empty() && (!address || address == evm::Address())) {
    section.Reject(key, "must be an address: 0x and 40 hex digits");
  } else if (address && has_checksum && address->ToString() != text) {
    section.Reject(key, "fails its checksum, so it may hold a typing mistake: copy it again");
  }
  return address.value_or(evm::Address());
}

bool IsHttp(std::string_view url) {
  return url.starts_with("http://") || url.starts_with("https://");
}

std::vector<std::string> ReadRpcUrls(const config::Section& section) {
  std::vector<std::string> urls = absl::StrSplit(section.TextOrSecret("rpc_url").value_or(""),
                                                 absl::ByAnyChar(", \r\n"), absl::SkipEmpty());
  if (urls.empty() || !std::ranges::all_of(urls, IsHttp)) {
    section.Reject("rpc_url", "must be the http:// or https:// URL of a node on that network");
  }
  return urls;
}

// What paths are appended to.
std::string ReadBaseUrl(const config::Section& section, std::string_view fallback) {
  const std::string url = section.Text("url", fallback);
  if (!IsHttp(url)) section.Reject("url", "must be an http:// or https:// URL");
  return std::string(absl::StripSuffix(url, "/"));
}

evm::Network ReadNetwork(const config::Section& section) {
  const std::string name = section.RequiredText("network");
  const evm::Network* known = evm::FindNetwork(name);
  if (known == nullptr && !name.empty()) section.Reject("network", "must be base or base-sepolia");
  evm::Network network = known != nullptr ? *known : evm::KnownNetworks().front();
  const config::Section token = section.Child("token");
  if (token.Has("address")) network.usdc.contract = ReadAddress(token, "address");
  network.usdc.name = token.Text("name", network.usdc.name);
  network.usdc.version = token.Text("version", network.usdc.version);
  return network;
}

int64_t ReadFeeCeiling(const config::Section& section, const evm::Network& network) {
  // Gas on a test network costs nothing. On Base, 0.1 gwei is about two cents a payment.
  const std::string gwei = section.Text("max_fee_gwei", network.name == "base" ? "0.1" : "100");
  const int64_t millionths = evm::ParseDollars(gwei).value_or(0);
  if (millionths == 0 || millionths > int64_t{10'000} * 1'000'000) {
    section.Reject("max_fee_gwei", "must be a number above 0 and up to 10000, such as 0.1");
    return 0;
  }
  return millionths * 1000;
}

std::optional<evm::PrivateKey> ReadGasKey(const config::Section& section) {
  const std::optional<std::string> text = section.Secret("gas_key");
  const std::optional<evm::PrivateKey> key = evm::PrivateKey::Parse(text.value_or(""));
  if (!key) {
    section.Reject("gas_key_file",
                   "must name a file with the private key, in hex, of a wallet that pays for gas, "
                   "unless payment.facilitator.url is set");
  }
  return key;
}

FacilitatorSettings ReadFacilitator(const config::Section& section) {
  FacilitatorSettings facilitator{.url = ReadBaseUrl(section, ""),
                                  .token = section.Secret("token").value_or(""),
                                  .key_id = section.Text("key_id", "")};
  const std::optional<std::string> secret = section.Secret("key_secret");
  if (!secret && facilitator.key_id.empty()) return facilitator;
  facilitator.key = crypto::JwtKey::Parse(secret.value_or(""));
  if (!facilitator.key) {
    section.Reject("key_secret_file", "must hold an Ed25519 key in base64, or a P-256 key in PEM");
  }
  if (facilitator.key_id.empty()) section.Reject("key_id", "is required with a key's secret");
  if (!facilitator.token.empty()) section.Reject("key_id", "is set, and so is a token; keep one");
  return facilitator;
}

// Tempo's test network goes with Base's, so that test money never buys what real money does.
TempoSettings ReadTempo(const config::Section& section, const ChainSettings& chain) {
  constexpr std::string_view kBridgedUsdc = "0x20c000000000000000000000b9537d11c60e8b50";
  constexpr std::string_view kPathUsd = "0x20c0000000000000000000000000000000000000";
  const bool real = chain.network.name == "base";
  const evm::Address token = section.Has("token")
                                 ? ReadAddress(section, "token")
                                 : *evm::Address::Parse(real ? kBridgedUsdc : kPathUsd);
  // It has no default: an exchange's or a smart wallet's address on Base is nobody's on Tempo.
  return {.token = {.chain_id = real ? 4217 : 42431, .contract = token},
          .pay_to = ReadAddress(section, "pay_to"),
          .rpc_urls = ReadRpcUrls(section)};
}

StripeSettings ReadStripe(const config::Section& section, const ChainSettings& chain) {
  StripeSettings stripe{.url = ReadBaseUrl(section, "https://api.stripe.com"),
                        .secret_key = section.Secret("secret_key").value_or(""),
                        .network_id = section.RequiredText("network_id")};
  const std::string_view mode = chain.network.name == "base" ? "live" : "test";
  if (!stripe.secret_key.starts_with(absl::StrCat("sk_", mode, "_")) &&
      !stripe.secret_key.starts_with(absl::StrCat("rk_", mode, "_"))) {
    section.Reject("secret_key_file",
                   absl::StrCat("must hold a key that starts with sk_", mode, "_ or rk_", mode,
                                "_, since payment.network is ", chain.network.name));
  }
  return stripe;
}

void RefuseTestAccounts(const config::Section& section, const ChainSettings& chain) {
  if (section.Flag("allow_test_keys", false)) return;
  constexpr std::string_view kProblem = "is a well-known test account, which anyone can empty";
  if (IsTestAccount(chain.pay_to)) section.Reject("pay_to", kProblem);
  if (chain.tempo && IsTestAccount(chain.tempo->pay_to)) {
    section.Child("tempo").Reject("pay_to", kProblem);
  }
  if (chain.gas_key && IsTestAccount(chain.gas_key->address())) {
    section.Reject("gas_key_file", kProblem);
  }
}

ChainSettings ReadChain(const config::Section& section) {
  ChainSettings chain{
      .network = ReadNetwork(section),
      .instance = section.Text("chain_instance", ""),
      .pay_to = ReadAddress(section, "pay_to"),
      .rpc_urls = ReadRpcUrls(section),
      .rpc_timeout = section.Duration("rpc_timeout", absl::Seconds(5)),
      .confirmations = section.Integer("confirmations", 1, {.min = 1, .max = 100}),
      .max_batch = section.Integer("max_batch", 64, {.min = 1, .max = 64}),
      .replace_after = section.Duration("replace_after", absl::Seconds(10)),
      .allowances = AllowanceSettings::Read(section.Child("allowances")),
  };
  chain.max_fee_wei = ReadFeeCeiling(section, chain.network);
  chain.ether_dollars =
      section.Integer("ether_price", chain.network.name == "base" ? 4000 : 0, {.max = 1'000'000});
  if (section.Has("facilitator")) {
    chain.facilitator = ReadFacilitator(section.Child("facilitator"));
    if (section.Secret("gas_key"))
      section.Reject("facilitator", "is set, and so is a gas key; keep one");
  } else {
    chain.gas_key = ReadGasKey(section);
  }
  if (section.Has("tempo")) chain.tempo = ReadTempo(section.Child("tempo"), chain);
  if (section.Has("stripe")) chain.stripe = ReadStripe(section.Child("stripe"), chain);
  RefuseTestAccounts(section, chain);
  return chain;
}

}  // namespace

std::string ChainSettings::Rail() const {
  return absl::StrCat(network.Caip2(), instance.empty() ? "" : "/", instance);
}

absl::StatusOr<Settings> Settings::Read(const config::Section& root, const config::Section& section,
                                        const std::shared_ptr<tls::Identity>& identity) {
  Settings settings{
      .database_url = section.TextOrSecret("database_url").value_or(""),
      .ledger_address = service::ReadPeer(section, "ledger", identity),
      .prices = PriceList::Read(section.Child("prices")),
      .lease = section.Duration("lease", absl::Seconds(10)),
      .settle_timeout = section.Duration("settle_timeout", absl::Seconds(20)),
      .failure_budget = section.Integer("failure_budget", 20, {}),
  };
  if (settings.database_url.empty()) section.Reject("database_url", "is required");
  if (settings.settle_timeout > absl::Seconds(90)) {
    section.Reject("settle_timeout", "must be at most 90s");
  }
  if (root.Flag("payments", true)) {
    settings.chain = ReadChain(section);
  } else {
    // So that one line switches selling off.
    for (const std::string& key : section.Keys()) section.Ignore(key);
  }
  ABSL_RETURN_IF_ERROR(section.Finish());
  return settings;
}

}  // namespace tollbox::payment
