#pragma once

#include <absl/status/statusor.h>

#include "common/async/batcher.h"
#include "common/async/worker_pool.h"
#include "payment-svc/holds/holds.h"
#include "payment-svc/holds/settlements.h"
#include "payment-svc/rails/rails.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

// Prices a purchase, and takes it from an offer to money that has arrived. Thread-safe.
// Its methods are PaymentService's, whose proto gives their contracts.
class Checkout {
 public:
  // `rails` is null when payments are off.
  Checkout(const Settings& settings, Holds& holds, Settlements& settlements, Rails* rails,
           telemetry::Registry& metrics, Clock clock);

  Task<absl::StatusOr<v1::GetQuoteResponse>> GetQuote(v1::GetQuoteRequest request);
  Task<absl::StatusOr<v1::HoldResponse>> Hold(v1::HoldRequest request);
  Task<absl::StatusOr<v1::RenewLeaseResponse>> RenewLease(v1::RenewLeaseRequest request);
  Task<absl::StatusOr<v1::CaptureResponse>> Capture(v1::CaptureRequest request);
  Task<absl::StatusOr<v1::MarkStartedResponse>> MarkStarted(v1::MarkStartedRequest request);
  Task<absl::StatusOr<v1::ReleaseResponse>> Release(v1::ReleaseRequest request);
  Task<absl::StatusOr<v1::ListPricesResponse>> ListPrices(v1::ListPricesRequest request);

 private:
  enum class HoldResult { kGranted, kBusy, kRefused };
  enum class Risk { kGas, kDebt };

  absl::StatusOr<int64_t> PriceOf(const v1::Purchase& purchase) const;
  Task<absl::StatusOr<Verdict>> Decide(const v1::HoldRequest& request, const Bill& bill);
  Task<absl::StatusOr<Verdict>> HoldPaid(const v1::HoldRequest& request, const Bill& bill,
                                         Order order);
  // For a sound payment, if its rail's breaker allows.
  Task<absl::StatusOr<Verdict>> PlaceSound(const Order& order, Funds funds);
  Task<absl::StatusOr<Verdict>> Place(const Order& order, std::optional<Funds> funds);
  v1::Held Describe(const Granted& granted, const v1::HoldRequest& request) const;
  Task<absl::StatusOr<Payment>> AwaitFate(Payment payment);
  Headers Acknowledge(const Payment& paid, const Headers& request_headers) const;
  // Every 402 carries full offers.
  Problem WithOffers(Problem problem, const v1::Purchase& purchase, const Headers& request_headers,
                     const Bill& bill) const;

  const Settings& settings_;
  Holds& holds_;
  Settlements& settlements_;
  Rails* const rails_;
  const Clock clock_;
  telemetry::CounterBy<HoldResult> holds_total_;
  telemetry::CounterBy<Risk> turned_away_total_;
  WorkerPool store_{8, 4096};
  Batcher<OrderAndFunds, std::optional<Verdict>> new_holds_{
      std::bind_front(&Holds::HoldNew, &holds_)};
  Batcher<const v1::CaptureRequest*, std::optional<Payment>> captures_{
      std::bind_front(&Holds::Capture, &holds_)};
  Batcher<const v1::MarkStartedRequest*, v1::MarkStartedResponse> starts_{
      std::bind_front(&Holds::MarkStarted, &holds_)};
  Batcher<const v1::ReleaseRequest*, v1::ReleaseResponse> releases_{
      std::bind_front(&Holds::Release, &holds_)};
};

}  // namespace tollbox::payment
