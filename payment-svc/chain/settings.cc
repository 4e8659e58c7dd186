#include "payment-svc/chain/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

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

void RefuseTestAccount(const config::Section& section, std::string_view key,
                       const evm::Address& address) {
  if (!std::ranges::contains(kTestAccounts, address.ToString())) return;
  section.Reject(key, "is a well-known test account, which anyone can empty");
}

bool IsHttp(std::string_view url) {
  return url.starts_with("http://") || url.starts_with("https://");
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

std::optional<evm::PrivateKey> ReadGasKey(const config::Section& section, bool allow_test_keys) {
  const std::optional<std::string> text = section.Secret("gas_key");
  if (section.Has("facilitator")) {
    if (text) section.Reject("facilitator", "is set, and so is a gas key; keep one");
    return std::nullopt;
  }
  const std::optional<evm::PrivateKey> key = evm::PrivateKey::Parse(text.value_or(""));
  if (!key) {
    section.Reject("gas_key_file",
                   "must name a file with the private key, in hex, of a wallet that pays for gas, "
                   "unless payment.facilitator.url is set");
  } else if (!allow_test_keys) {
    RefuseTestAccount(section, "gas_key_file", key->address());
  }
  return key;
}

}  // namespace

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

evm::Address ReadPayee(const config::Section& section, bool allow_test_keys) {
  const evm::Address payee = ReadAddress(section, "pay_to");
  if (!allow_test_keys) RefuseTestAccount(section, "pay_to", payee);
  return payee;
}

std::vector<std::string> ReadRpcUrls(const config::Section& section) {
  std::vector<std::string> urls = absl::StrSplit(section.TextOrSecret("rpc_url").value_or(""),
                                                 absl::ByAnyChar(", \r\n"), absl::SkipEmpty());
  if (urls.empty() || !std::ranges::all_of(urls, IsHttp)) {
    section.Reject("rpc_url", "must be the http:// or https:// URL of a node on that network");
  }
  return urls;
}

std::string ReadBaseUrl(const config::Section& section, std::string_view fallback) {
  const std::string url = section.Text("url", fallback);
  if (!IsHttp(url)) section.Reject("url", "must be an http:// or https:// URL");
  return std::string(absl::StripSuffix(url, "/"));
}

ChainSettings ChainSettings::Read(const config::Section& section) {
  const bool allow_test_keys = section.Flag("allow_test_keys", false);
  ChainSettings chain{
      .network = ReadNetwork(section),
      .instance = section.Text("chain_instance", ""),
      .allow_test_keys = allow_test_keys,
      .pay_to = ReadPayee(section, allow_test_keys),
      .rpc_urls = ReadRpcUrls(section),
      .rpc_timeout = section.Duration("rpc_timeout", absl::Seconds(5)),
      .gas_key = ReadGasKey(section, allow_test_keys),
      .confirmations = section.Integer("confirmations", 1, {.min = 1, .max = 100}),
      .max_batch = section.Integer("max_batch", 64, {.min = 1, .max = 64}),
      .replace_after = section.Duration("replace_after", absl::Seconds(10)),
  };
  chain.max_fee_wei = ReadFeeCeiling(section, chain.network);
  chain.ether_dollars =
      section.Integer("ether_price", chain.network.name == "base" ? 4000 : 0, {.max = 1'000'000});
  chain.max_gas_percent = section.Integer("max_gas_percent", 50, {.min = 1, .max = 100'000});
  const std::optional<int64_t> large = evm::ParseDollars(section.Text("large_payment", "1.00"));
  if (!large) section.Reject("large_payment", "must be dollars, such as 1.00");
  chain.large_payment = large.value_or(0);
  // A local chain makes a block only for a transaction, so a payment would never get deeper.
  chain.large_confirmations = section.Integer("large_confirmations", chain.instance.empty() ? 5 : 1,
                                              {.min = 1, .max = 100});
  return chain;
}

std::string ChainSettings::Name() const {
  return absl::StrCat(network.Caip2(), instance.empty() ? "" : "/", instance);
}

}  // namespace tollbox::payment
