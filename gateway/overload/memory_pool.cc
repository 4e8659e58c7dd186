#include "gateway/overload/memory_pool.h"

#include <vector>

namespace tollbox::gateway {
namespace {

int64_t HeldBy(const std::unordered_map<std::string, int64_t>& held, const std::string& name) {
  const auto found = held.find(name);
  return found == held.end() ? 0 : found->second;
}

void AddHeld(std::unordered_map<std::string, int64_t>& held, const std::string& name,
             int64_t bytes) {
  if (name.empty()) return;
  held[name] += bytes;
  if (held[name] == 0) held.erase(name);
}

}  // namespace

void MemoryPool::Reservation::Resize(int64_t bytes) {
  pool_.Adjust(owner_, bytes - std::exchange(bytes_, bytes));
}

std::unique_ptr<MemoryPool::Reservation> MemoryPool::TryReserve(const Owner& owner, int64_t bytes) {
  if (!TakeOrQueue(owner, bytes, nullptr)) return nullptr;
  return std::make_unique<Reservation>(*this, owner, bytes);
}

Task<std::unique_ptr<MemoryPool::Reservation>> MemoryPool::Reserve(Owner owner, int64_t bytes,
                                                                   absl::Duration patience,
                                                                   std::stop_token stop) {
  Waiter waiter{.owner = owner, .bytes = bytes};
  bool granted = TakeOrQueue(owner, bytes, &waiter);
  if (!granted) {
    co_await waiter.granted.WaitFor(patience, std::move(stop));
    granted = !Withdraw(&waiter);
    (co_await resumer_.Run(absl::OkStatus)).IgnoreError();
  }
  co_return granted ? std::make_unique<Reservation>(*this, owner, bytes) : nullptr;
}

bool MemoryPool::HasRoom(const Owner& owner, int64_t bytes) const {
  if (owner.trusted) return FitsWithin(limit_, reserved_, bytes);
  return FitsWithin(limit_ - kept_back_, reserved_, bytes) &&
         FitsWithin(limit_ / 4, HeldBy(by_caller_, owner.caller), bytes) &&
         FitsWithin(limit_ / 2, HeldBy(by_address_, owner.address), bytes);
}

void MemoryPool::Count(const Owner& owner, int64_t bytes) {
  reserved_ += bytes;
  AddHeld(by_caller_, owner.caller, bytes);
  if (!owner.trusted) AddHeld(by_address_, owner.address, bytes);
  gauge_.Set(static_cast<double>(reserved_));
}

bool MemoryPool::TakeOrQueue(const Owner& owner, int64_t bytes, Waiter* waiter) {
  const absl::MutexLock lock(mutex_);
  if (HasRoom(owner, bytes)) {
    Count(owner, bytes);
    return true;
  }
  if (waiter != nullptr) queue_.push_back(waiter);
  return false;
}

bool MemoryPool::Withdraw(Waiter* waiter) {
  const absl::MutexLock lock(mutex_);
  return queue_.remove(waiter) > 0;
}

void MemoryPool::Adjust(const Owner& owner, int64_t bytes) {
  std::vector<Latch> granted;
  {
    const absl::MutexLock lock(mutex_);
    Count(owner, bytes);
    for (;;) {
      Waiter* next = nullptr;
      int64_t least = INT64_MAX;
      for (Waiter* waiter : queue_) {
        const int64_t held = HeldBy(by_caller_, waiter->owner.caller);
        if (held >= least || !HasRoom(waiter->owner, waiter->bytes)) continue;
        next = waiter;
        least = held;
      }
      if (next == nullptr) break;
      Count(next->owner, next->bytes);
      granted.push_back(next->granted);
      queue_.remove(next);
    }
  }
  for (const Latch& latch : granted) latch.Set();
}

}  // namespace tollbox::gateway
