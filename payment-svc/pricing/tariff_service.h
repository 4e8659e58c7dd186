#pragma once

#include "common/rpc/server.h"
#include "payment-svc/settings.h"
#include "tollbox/discovery/v1/discovery.pb.h"

namespace tollbox::payment {

// TariffService: the prices and the ways to pay, in words and forms that the gateway can pass on.
class TariffService {
 public:
  explicit TariffService(const Settings& settings) : settings_(settings) {}

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<discovery::v1::GetTariffResponse>> GetTariff(
      discovery::v1::GetTariffRequest request);

  const Settings& settings_;
};

}  // namespace tollbox::payment
