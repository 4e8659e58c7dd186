#pragma once

#include <atomic>

#include "payment-svc/chain/token.h"
#include "payment-svc/methods/courier.h"
#include "payment-svc/methods/method.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

// A transfer on Tempo that the payer signed and we broadcast. It is good for seconds only, so it is
// captured before its job runs.
class Tempo final : public Method {
 public:
  Tempo(const TempoSettings& settings, absl::Duration rpc_timeout, const Backend& backend);

  bool Takes(const Credential& credential) const override;
  Task<Answer<Claim>> Verify(const Credential& credential) override;
  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override;
  void Wake() override { courier_.Wake(); }
  absl::Status CheckRail() const override;

 private:
  std::string Rail() const;
  std::optional<Problem> CheckTerms(const evm::TempoTransfer& transfer, const Bill& bill) const;
  absl::StatusOr<Funds> AskChain(const evm::TempoTransfer& transfer) const;
  absl::StatusOr<Fate> Carry(const Payment& payment) const;
  // Undecided if it is not mined.
  absl::StatusOr<Fate> ReadReceipt(const evm::TempoTransfer& transfer) const;

  const TempoSettings& settings_;
  const Node node_;
  const Token token_;
  const Clock clock_;
  mutable std::atomic<bool> identified_ = false;
  WorkerPool readers_{8, 256};
  Courier courier_;
};

}  // namespace tollbox::payment
