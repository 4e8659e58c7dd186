#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "common/config/config.h"
#include "common/rpc/peer.h"
#include "libs/crypto/jwt_key.h"
#include "libs/evm/networks.h"
#include "libs/evm/signature.h"
#include "payment-svc/accounts/settings.h"
#include "payment-svc/pricing/price_list.h"

namespace tollbox::payment {

struct FacilitatorSettings {
  std::string url;
  // A fixed bearer token, or a key that signs one for each call, or neither.
  std::string token;
  std::string key_id;
  std::optional<crypto::JwtKey> key;
};

struct TempoSettings {
  // Only its chain and its contract are used.
  evm::Domain token;
  evm::Address pay_to;
  std::vector<std::string> rpc_urls;
};

struct StripeSettings {
  std::string url;
  std::string secret_key;
  std::string network_id;
};

// Where money arrives, and how we move it.
struct ChainSettings {
  // Names the chain in our records. A local chain that was made anew is another rail.
  std::string Rail() const;
  // Redeeming them takes a gas key of our own.
  bool TakesAllowances() const { return gas_key && allowances.max_debt > 0; }

  evm::Network network;
  std::string instance;
  evm::Address pay_to;
  // Tried in order.
  std::vector<std::string> rpc_urls;
  absl::Duration rpc_timeout;
  // Exactly one of these two is there.
  std::optional<evm::PrivateKey> gas_key;
  std::optional<FacilitatorSettings> facilitator;
  int64_t max_fee_wei = 0;
  // What an ether is taken to cost, to weigh a refund against its gas.
  int64_t ether_dollars = 0;
  int64_t confirmations = 1;
  // The most payments in one transaction.
  int64_t max_batch = 1;
  // A transaction that is not mined after this long is offered again at a higher fee.
  absl::Duration replace_after;
  AllowanceSettings allowances;
  std::optional<TempoSettings> tempo;
  std::optional<StripeSettings> stripe;
};

// The `payment` section of the config.
struct Settings {
  static absl::StatusOr<Settings> Read(const config::Section& root, const config::Section& section,
                                       const std::shared_ptr<tls::Identity>& identity = nullptr);

  std::string database_url;
  rpc::Peer ledger_address;
  PriceList prices;
  absl::Duration lease;
  absl::Duration settle_timeout;
  int64_t failure_budget = 0;
  // Absent with `payments: off`.
  std::optional<ChainSettings> chain;
};

}  // namespace tollbox::payment
