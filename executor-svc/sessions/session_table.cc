#include "executor-svc/sessions/session_table.h"

#include <algorithm>
#include <ranges>

namespace tollbox::executor {
namespace {

constexpr int kStarterThreads = 2;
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

Task<absl::StatusOr<std::shared_ptr<Session>>> SessionTable::Open(std::string id, Shape shape,
                                                                  std::string caller,
                                                                  absl::Duration patience) {
  if (auto known = Find(id); known.ok() && (*known)->Reserve(id, /*for_command=*/false).ok()) {
    co_return known;
  }
  CO_RETURN_IF_ERROR(TakePlace());
  absl::StatusOr<Booted> booted = co_await Boot(shape, std::move(caller), patience);
  std::shared_ptr<Session> session;
  {
    const absl::MutexLock lock(mutex_);
    --starting_;
    CO_RETURN_IF_ERROR(booted.status());
    std::shared_ptr<Session>& listed = sessions_[id];
    // A repeat of this call has won the race.
    if (listed && listed->Reserve(id, /*for_command=*/false).ok()) co_return listed;
    if (listed) listed->guest().Close();
    listed = session = std::make_shared<Session>(id, *std::move(booted), scope_, metrics_);
  }
  scope_.Spawn(Keep(std::move(id), session));
  co_return session;
}

Task<absl::StatusOr<Booted>> SessionTable::Boot(const Shape& shape, std::string caller,
                                                absl::Duration patience) {
  const Demand demand = {std::move(caller), shape.MemoryBytes(), /*session=*/true};
  CO_ASSIGN_OR_RETURN(Slots::Grant grant, co_await slots_.Acquire(demand, patience, {}));
  CO_ASSIGN_OR_RETURN(Booted booted, co_await starters_.Run([&] { return pool_.Take(shape); }));
  booted.guest->Hold(std::move(grant.memory));
  co_return booted;
}

absl::Status SessionTable::TakePlace() {
  const absl::MutexLock lock(mutex_);
  const auto taken = std::ranges::count(sessions_ | std::views::values, false, &Session::gone);
  if (taken + starting_ >= places_) {
    return absl::ResourceExhaustedError("Every place for a session is taken.");
  }
  ++starting_;
  return absl::OkStatus();
}

Task<> SessionTable::Keep(std::string id, std::shared_ptr<Session> session) {
  const std::stop_callback on_stop(stopping_.get_token(), [&] { session->guest().Close(); });
  co_await session->Run();
  co_await Sleep(std::max(kAfterlife, session->TimeOwed()), stopping_.get_token());
  const absl::MutexLock lock(mutex_);
  const auto listed = sessions_.find(id);
  if (listed != sessions_.end() && listed->second == session) sessions_.erase(listed);
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::Find(const std::string& id) const {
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
