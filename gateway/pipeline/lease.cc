#include "gateway/pipeline/lease.h"

#include "common/rpc/time.h"

namespace tollbox::gateway {

struct Lease::State {
  static Task<> Keep(std::shared_ptr<State> self) {
    while (!co_await self->ended.WaitFor(self->length / 3)) co_await self->Renew();
    co_await self->Release();
  }

  // Told at once, since the client's retry may be only moments behind.
  static Task<> ReportHangUp(std::shared_ptr<State> self) {
    while (!self->ended.IsSet()) {
      if (!co_await self->hung_up.WaitFor(self->length / 3)) continue;
      if (!self->ended.IsSet()) co_await self->Renew();
      break;
    }
  }

  Task<> Renew() {
    payment::v1::RenewLeaseRequest request;
    *request.mutable_attempt() = attempt;
    request.set_caller_gone(hung_up.IsSet());
    static_cast<void>(co_await payment.Ask<payment::v1::RenewLeaseResponse>(request, length / 3));
  }

  // Tried again, or a delivered result would pass for a lost one and answer the next purchase.
  Task<> Release() {
    payment::v1::ReleaseRequest request;
    *request.mutable_attempt() = attempt;
    request.set_delivered(delivered);
    const absl::Time give_up = absl::Now() + length;
    while (!co_await payment.Ask<payment::v1::ReleaseResponse>(request, length) &&
           absl::Now() < give_up) {
      release_tried.Set();
      co_await Sleep(length / 20);
    }
    release_tried.Set();
  }

  const Service& payment;
  const payment::v1::Attempt attempt;
  const absl::Duration length;
  const Latch hung_up;
  const Latch ended;
  const Latch release_tried;
  std::atomic<bool> delivered = false;
};

Lease::Lease(const Service& payment, Scope& scope, const payment::v1::Held& held, Latch hung_up)
    : state_(std::make_shared<State>(payment, held.attempt(), rpc::FromProto(held.lease()),
                                     std::move(hung_up), Latch(), Latch())) {
  scope.Spawn(State::Keep(state_));
  Spawn(State::ReportHangUp(state_));
}

Lease::~Lease() { state_->ended.Set(); }

void Lease::MarkDelivered() {
  state_->delivered = true;
  state_->ended.Set();
}

Task<> Lease::End() {
  state_->ended.Set();
  co_await state_->release_tried.Wait();
}

}  // namespace tollbox::gateway
