#pragma once

#include "common/rpc/server/server.h"
#include "payment-svc/pricing/price_list.h"
#include "payment-svc/rails/rails.h"
#include "tollbox/discovery/v1/discovery.pb.h"

namespace tollbox::payment {

// TariffService: the prices and the ways to pay, in words and forms that the gateway can pass on.
class TariffService {
 public:
  TariffService(const PriceList& prices, const Rails& rails) : prices_(prices), rails_(rails) {}

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<discovery::v1::GetTariffResponse>> GetTariff(
      discovery::v1::GetTariffRequest request);

  const PriceList& prices_;
  const Rails& rails_;
};

}  // namespace tollbox::payment
