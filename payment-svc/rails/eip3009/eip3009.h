#pragma once

#include "common/async/worker_pool.h"
#include "payment-svc/rails/core/rail.h"
#include "payment-svc/rails/eip3009/authorizations.h"
#include "payment-svc/rails/eip3009/submitter.h"

namespace tollbox::payment {

// A signed permission to move USDC once, from a key or a smart wallet. Our gas key submits it, or a
// facilitator does. A refund is such a permission from the gas wallet, with a nonce that comes from
// the job's id, so the token itself refuses to pay one twice.
class Eip3009 final : public DirectRail {
 public:
  static void Configure(const config::Section& payment, RailsConfig& config);
  Eip3009(std::unique_ptr<Submitter> submitter, const Backend& backend);

  absl::Status CheckSetup() const override;
  Task<Answer<Claim>> Verify(const std::string& credential) override;
  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override;
  void Wake() override { submitter_->Wake(); }
  absl::StatusOr<Finality> Recheck(const Payment& paid, int64_t block) override;

  // In refunds.cc.
  absl::Status PrepareRefund(Refund& refund, int64_t outstanding) const override;
  absl::StatusOr<std::optional<Arrived>> PayRefund(const Refund& refund) override;

  // In audit.cc.
  absl::StatusOr<bool> ShowsPayment(const Payment& paid, int64_t block) const override;
  absl::StatusOr<bool> ShowsRefund(const Refund& paid) const override;
  std::vector<audit::Pass> AuditPasses() const override;

 private:
  Task<Answer<>> VerifyWallet(const SignedAuthorization& payment, const Claim& claim);
  absl::StatusOr<bool> AskWallet(const SignedAuthorization& payment) const;
  std::optional<Problem> CheckTerms(const evm::TransferAuthorization& authorization,
                                    const Bill& bill) const;
  absl::StatusOr<Funds> AskChain(const SignedAuthorization& payment) const;

  const Chain& chain_;
  const ChainSettings& settings_;
  const Node& node_;
  const Token& token_;
  const std::unique_ptr<Submitter> submitter_;
  const Authorizations authorizations_;
  postgres::Database& database_;
  const Clock clock_;
  // Its own threads, so that a slow chain holds up no free job.
  WorkerPool readers_{16, 256};
};

}  // namespace tollbox::payment
