#include "gateway/pipeline/lease.h"

#include <atomic>
#include <stop_token>

#include "common/rpc/time.h"

namespace tollbox::gateway {

struct Lease::State {
  static Task<> Keep(std::shared_ptr<State> self) {
    co_await self->RenewUntilEnded();
    co_await self->Release();
  }

  Task<> RenewUntilEnded() const {
    payment::v1::RenewLeaseRequest request;
    *request.mutable_attempt() = attempt;
    for (;;) {
      // A hang-up is told at once, since the client's retry may be only moments behind.
      const Latch news = request.caller_gone() ? Latch() : hung_up;
      co_await news.WaitFor(length / 3, ended.get_token());
      if (ended.stop_requested()) co_return;
      request.set_caller_gone(hung_up.IsSet());
      static_cast<void>(co_await payment.Ask<payment::v1::RenewLeaseResponse>(request, length / 3));
    }
  }

  // Tried again, or a delivered result would pass for a lost one and answer the next purchase.
  Task<> Release() const {
    payment::v1::ReleaseRequest request;
    *request.mutable_attempt() = attempt;
    request.set_delivered(delivered);
    request.set_never_started(never_started);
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
  const Latch release_tried;
  std::stop_source ended;
  std::atomic<bool> delivered = false;
  std::atomic<bool> never_started = false;
};

Lease::Lease(const Service& payment, Scope& scope, const payment::v1::Held& held, Latch hung_up)
    : state_(std::make_shared<State>(payment, held.attempt(), rpc::FromProto(held.lease()),
                                     std::move(hung_up), Latch())) {
  scope.Spawn(State::Keep(state_));
}

Lease::~Lease() { state_->ended.request_stop(); }

void Lease::MarkDelivered() {
  state_->delivered = true;
  state_->ended.request_stop();
}

Task<> Lease::Release(bool never_started) {
  state_->never_started = never_started;
  state_->ended.request_stop();
  co_await state_->release_tried.Wait();
}

}  // namespace tollbox::gateway
