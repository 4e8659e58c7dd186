#pragma once

#include <functional>

#include "common/async/worker_pool.h"
#include "payment-svc/chain/gas.h"
#include "payment-svc/clock.h"
#include "payment-svc/methods/authorizations.h"
#include "payment-svc/methods/method.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

inline constexpr std::string_view kEip3009Method = "eip3009";

// A signed permission to move USDC once.
class Eip3009 final : public Method {
 public:
  Eip3009(const ChainSettings& chain, const Node& node, const Token& token, const GasWallet& gas,
          Clock clock, std::function<void()> wake_settler);

  bool Takes(const Credential& credential) const override;
  Task<Answer<Claim>> Verify(const Credential& credential) override;
  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override;
  void Wake() override { wake_settler_(); }

 private:
  std::optional<Problem> CheckTerms(const evm::TransferAuthorization& authorization,
                                    const Bill& bill) const;
  absl::StatusOr<Funds> AskChain(const SignedAuthorization& payment) const;

  const ChainSettings& chain_;
  const Node& node_;
  const Token& token_;
  const GasWallet& gas_;
  const Authorizations authorizations_;
  const Clock clock_;
  const std::function<void()> wake_settler_;
  // Its own threads, so that a slow chain holds up no free job.
  WorkerPool readers_{16, 256};
};

}  // namespace tollbox::payment
