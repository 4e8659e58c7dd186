#include "executor-svc/sessions/session_table.h"

#include <algorithm>
#include <ranges>

namespace tollbox::executor {
namespace {

constexpr int kStarterThreads = 2;
// The kernel detaches a loop device, and frees its file, a moment after the last mount has gone.
constexpr absl::Duration kDiskReleaseTime = absl::Milliseconds(500);
constexpr absl::Duration kAfterlife = absl::Seconds(10);

}  // namespace

SessionTable::SessionTable(int places, Slots& slots, Pool& pool, Metrics& metrics)
    : places_(places),
      slots_(slots),
      pool_(pool),
      metrics_(metrics),
      starters_(kStarterThreads, places + 1) {
  metrics.session_places.Set(places);
}

SessionTable::~SessionTable() { stopping_.request_stop(); }

Task<absl::StatusOr<std::shared_ptr<Session>>> SessionTable::Open(sandbox::v1::SandboxName name,
                                                                  Shape shape, std::string caller,
                                                                  absl::Duration patience) {
  const std::string& id = name.session_id();
  const auto earlier = FindAtAnyEpoch(id);
  const bool is_repeat = earlier.ok() && (*earlier)->epoch() >= name.epoch();
  if (earlier.ok() && !is_repeat) co_await (*earlier)->Close();
  const Demand demand = {std::move(caller), shape.MemoryBytes(), /*session=*/true};
  if (!is_repeat) co_await MakeRoom(demand);
  for (;;) {
    {
      const absl::MutexLock lock(mutex_);
      if (auto current = FindCurrent(name); !current.ok() || *current) co_return current;
      if (HasPlace()) {
        ++starting_;
        break;
      }
    }
    // Another session may have taken the place that was free a moment ago.
    const std::shared_ptr<Session> evicted =
        slots_.CouldEverHold(demand) ? EvictOldest(/*only_on_disk=*/false) : nullptr;
    if (!evicted) co_return absl::ResourceExhaustedError("Every place for a session is taken.");
    co_await evicted->Close();
  }
  absl::StatusOr<Booted> booted = co_await Boot(shape, demand, patience);
  std::shared_ptr<Session> session;
  {
    const absl::MutexLock lock(mutex_);
    --starting_;
    CO_RETURN_IF_ERROR(booted.status());
    // Another call may have won the race.
    if (auto current = FindCurrent(name); !current.ok() || *current) co_return current;
    std::shared_ptr<Session>& listed = sessions_[id];
    if (listed) listed->guest()->Close();
    listed = session = std::make_shared<Session>(name, *std::move(booted),
                                                 Session::Shared{scope_, inputs_, metrics_});
  }
  scope_.Spawn(Keep(id, session));
  co_return session;
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::FindCurrent(
    const sandbox::v1::SandboxName& name) const {
  const auto listed = sessions_.find(name.session_id());
  if (listed == sessions_.end() || listed->second->epoch() < name.epoch()) return nullptr;
  if (listed->second->epoch() > name.epoch()) return SessionEnded();
  return listed->second->KeepOpening().ok() ? listed->second : nullptr;
}

Task<absl::StatusOr<Booted>> SessionTable::Boot(const Shape& shape, Demand demand,
                                                absl::Duration patience) {
  CO_ASSIGN_OR_RETURN(Slots::Grant grant, co_await slots_.Acquire(std::move(demand), patience, {}));
  for (;;) {
    absl::StatusOr<Booted> booted = co_await starters_.Run([&] { return pool_.Take(shape); });
    if (booted.ok()) booted->guest->Hold(std::move(grant.memory));
    const bool lacks_disk = shape.options.on_disk && absl::IsResourceExhausted(booted.status());
    const std::shared_ptr<Session> evicted =
        lacks_disk ? EvictOldest(/*only_on_disk=*/true) : nullptr;
    if (!evicted) co_return booted;
    co_await evicted->Close();
    co_await Sleep(kDiskReleaseTime);
  }
}

bool SessionTable::HasPlace() const {
  return std::ranges::count(sessions_ | std::views::values, false, &Session::gone) + starting_ <
         places_;
}

Task<> SessionTable::MakeRoom(const Demand& demand) {
  while (LacksRoom(demand)) {
    const std::shared_ptr<Session> evicted = EvictOldest(/*only_on_disk=*/false);
    if (!evicted) break;
    co_await evicted->Close();
  }
}

bool SessionTable::LacksRoom(const Demand& demand) const {
  if (!slots_.HasMemoryFor(demand)) return slots_.CouldEverHold(demand);
  if (!demand.session) return false;
  const absl::MutexLock lock(mutex_);
  return !HasPlace();
}

std::shared_ptr<Session> SessionTable::EvictOldest(bool only_on_disk) const {
  const absl::MutexLock lock(mutex_);
  std::multimap<absl::Time, std::shared_ptr<Session>> parked;
  for (const auto& session : sessions_ | std::views::values) {
    if (const std::optional<absl::Time> since = session->parked_since())
      parked.emplace(*since, session);
  }
  for (const auto& session : parked | std::views::values) {
    if ((session->on_disk() || !only_on_disk) && session->Evict()) return session;
  }
  return nullptr;
}

bool SessionTable::HasUnparked() const {
  const absl::MutexLock lock(mutex_);
  return std::ranges::any_of(sessions_ | std::views::values, [](const auto& session) {
    return !session->gone() && !session->parked_since();
  });
}

void SessionTable::NoteGateway() {
  const absl::MutexLock lock(mutex_);
  gateway_heard_at_ = clock_.Elapsed();
}

absl::Duration SessionTable::GatewaySilence() const {
  const absl::MutexLock lock(mutex_);
  return clock_.Elapsed() - gateway_heard_at_;
}

Task<> SessionTable::Keep(std::string id, std::shared_ptr<Session> session) {
  const std::stop_callback on_stop(stopping_.get_token(), [&] { session->guest()->Close(); });
  co_await session->Run();
  co_await Sleep(kAfterlife, stopping_.get_token());
  const absl::MutexLock lock(mutex_);
  const auto listed = sessions_.find(id);
  if (listed != sessions_.end() && listed->second == session) sessions_.erase(listed);
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::Find(
    const sandbox::v1::SandboxName& name) const {
  absl::StatusOr<std::shared_ptr<Session>> session = FindAtAnyEpoch(name.session_id());
  if (session.ok() && (*session)->epoch() != name.epoch()) return SessionEnded();
  return session;
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::FindAtAnyEpoch(const std::string& id) const {
  const absl::MutexLock lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return SessionEnded();
  return found->second;
}

void SessionTable::Kill(const std::string& job_id) {
  const absl::MutexLock lock(mutex_);
  for (const auto& session : sessions_ | std::views::values) session->Kill(job_id);
}

}  // namespace tollbox::executor
