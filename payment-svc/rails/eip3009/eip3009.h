#pragma once

#include <absl/status/statusor.h>

#include <optional>

#include "common/async/task.h"
#include "common/async/worker_pool.h"
#include "operations/problem.h"
#include "payment-svc/chain/node.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/rails/core/rail.h"
#include "payment-svc/rails/eip3009/authorizations.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// Whoever puts EIP-3009 authorizations on chain, and pays for the gas. Calls block, and are
// thread-safe.
class Submitter {
 public:
  virtual ~Submitter() = default;

  // As Rail::CheckSetup.
  virtual absl::Status CheckSetup() const = 0;
  // A quick way to find a key's payment sound, which does not block. Nothing if it cannot tell.
  virtual Task<absl::StatusOr<std::optional<Funds>>> Screen(
      const SignedAuthorization& /*payment*/) {
    co_return std::nullopt;
  }
  // Why it could not submit this payment now, though the token would take it.
  virtual absl::StatusOr<std::optional<Problem>> Obstacle(const Claim& claim,
                                                          const Footprint& footprint,
                                                          const Block& head) const = 0;
  // Says that a payment has been queued.
  virtual void Wake() = 0;
  // Submits a payment that the books have as paid, and that a reorganization has undone. It may be
  // called again before that is mined. Aborted: it cannot be submitted.
  virtual absl::Status Resubmit(const SignedAuthorization& payment) = 0;
};

using NewSubmitter = std::function<std::unique_ptr<Submitter>(const Backend&)>;

// Our own gas key. REQUIRES: the chain has a sender.
std::unique_ptr<Submitter> NewSettler(const Backend& backend);
// An outside facilitator. Faults are noted in its section.
NewSubmitter ConfigureFacilitator(const config::Section& section);

// A signed permission to move USDC once, from a key or a smart wallet. Our gas key submits it, or a
// facilitator does. A refund is such a permission from the gas wallet, with a nonce that comes from
// the job's id, so the token itself refuses to pay one twice.
class Eip3009 final : public DirectRail {
 public:
  Eip3009(std::unique_ptr<Submitter> submitter, const Backend& backend);

  absl::Status CheckSetup() const override;
  Task<Answer<Claim>> Verify(const std::string& credential) override;
  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override;
  void Wake() override { submitter_->Wake(); }
  absl::StatusOr<Finality> Recheck(const Payment& paid, int64_t block) override;

  absl::Status PrepareRefund(Refund& refund, int64_t outstanding) const override;
  absl::StatusOr<std::optional<Arrived>> PayRefund(const Refund& refund) override;

  // In audit.cc.
  absl::StatusOr<bool> ShowsPayment(const Payment& paid, int64_t block) const override;
  absl::StatusOr<bool> ShowsRefund(const Refund& paid) const override;
  std::vector<audit::Pass> AuditPasses() const override;

 private:
  Task<Answer<>> VerifyWallet(const SignedAuthorization& payment, const Claim& claim, bool wrapped);
  absl::StatusOr<Answer<>> AskWallet(const SignedAuthorization& payment, bool wrapped) const;
  std::optional<Problem> CheckTerms(const evm::TransferAuthorization& authorization,
                                    const Bill& bill) const;
  absl::StatusOr<Funds> AskChain(const Claim& claim) const;
  // Adds to `funds` why the token would not take the payment.
  absl::Status ExplainRevert(const evm::TransferAuthorization& authorization,
                             std::string_view revert, Funds& funds) const;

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

void ConfigureEip3009(const config::Section& payment, RailsConfig& config);

}  // namespace tollbox::payment
