#pragma once

#include "common/async/worker_pool.h"
#include "payment-svc/methods/authorizations.h"
#include "payment-svc/methods/courier.h"
#include "payment-svc/methods/method.h"
#include "payment-svc/methods/submitter.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

// A signed permission to move USDC once, from a key or a smart wallet.
class Eip3009 final : public Method {
 public:
  Eip3009(const ChainSettings& chain, const Node& node, const Token& token, Submitter& submitter,
          const Backend& backend);

  bool Takes(const Credential& credential) const override;
  Task<Answer<Claim>> Verify(const Credential& credential) override;
  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override;
  void Wake() override { submitter_.Wake(); }
  absl::Status CheckRail() const override;

 private:
  Task<Answer<>> VerifyWallet(const SignedAuthorization& payment, const Claim& claim);
  absl::StatusOr<bool> AskWallet(const SignedAuthorization& payment) const;
  std::optional<Problem> CheckTerms(const evm::TransferAuthorization& authorization,
                                    const Bill& bill) const;
  absl::StatusOr<Funds> AskChain(const SignedAuthorization& payment) const;

  const ChainSettings& chain_;
  const Node& node_;
  const Token& token_;
  Submitter& submitter_;
  const Authorizations authorizations_;
  postgres::Database& database_;
  const Clock clock_;
  // Its own threads, so that a slow chain holds up no free job.
  WorkerPool readers_{16, 256};
};

}  // namespace tollbox::payment
