#pragma once

#include <atomic>

#include "libs/evm/transaction.h"
#include "payment-svc/rails/core/settlement_loop.h"
#include "payment-svc/rails/tempo/charge.h"

namespace tollbox::payment {

struct TempoSettings {
  // Only its chain and its contract are used.
  evm::Domain token;
  evm::Address pay_to;
  std::vector<std::string> rpc_urls;
};

// A transfer on Tempo that the payer signed and we broadcast. It is good for seconds only, so it is
// captured before its job runs.
class Tempo final : public DirectRail {
 public:
  static void Configure(const config::Section& payment, RailsConfig& config);
  Tempo(const TempoSettings& settings, const Backend& backend);

  Task<Answer<Claim>> Verify(const std::string& credential) override;
  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override;
  void Wake() override { settling_.Wake(); }
  absl::Status CheckSetup() const override;
  absl::StatusOr<bool> ShowsPayment(const Payment& paid, int64_t block) const override;

 private:
  std::optional<Problem> CheckTerms(const evm::TempoTransfer& transfer, const Bill& bill) const;
  absl::StatusOr<Funds> AskChain(const evm::TempoTransfer& transfer) const;
  absl::StatusOr<Fate> Settle(const Payment& payment) const;
  // Undecided if it is not mined.
  absl::StatusOr<Fate> ReadReceipt(const evm::TempoTransfer& transfer) const;

  const TempoSettings settings_;
  const Node node_;
  const Token token_;
  const Clock clock_;
  mutable std::atomic<bool> identified_ = false;
  WorkerPool readers_{8, 256};
  SettlementLoop settling_;
};

}  // namespace tollbox::payment
