#include "executor-svc/sessions/session_table.h"

#include <algorithm>

#include "common/telemetry/log.h"

namespace tollbox::executor {
namespace {

constexpr int kStarterThreads = 2;
constexpr absl::Duration kAfterlife = absl::Seconds(10);
constexpr absl::Duration kReapInterval = absl::Seconds(2);

}  // namespace

SessionTable::SessionTable(int places, Slots& slots, const egress::Gate& gate, Metrics& metrics)
    : places_(places),
      slots_(slots),
      gate_(gate),
      metrics_(metrics),
      starters_(kStarterThreads, places + 1) {
  metrics.session_places.Set(places);
}

Task<absl::StatusOr<std::shared_ptr<Session>>> SessionTable::Open(std::string id, Shape shape,
                                                                  std::string caller,
                                                                  absl::Duration patience) {
  if (auto known = Find(id); known.ok() && (*known)->Reserve(id, /*for_command=*/false).ok()) {
    co_return known;
  }
  CO_RETURN_IF_ERROR(TakePlace());
  absl::StatusOr<Booted> booted = co_await Boot(shape, std::move(caller), patience);
  const std::scoped_lock lock(mutex_);
  --starting_;
  CO_RETURN_IF_ERROR(booted.status());
  log::Info("session opened", {{"session_id", id}, {"launcher", shape.launcher->name()}});
  co_return Add(id, std::make_shared<Session>(id, shape, *std::move(booted), metrics_));
}

Task<absl::StatusOr<Booted>> SessionTable::Boot(const Shape& shape, std::string caller,
                                                absl::Duration patience) {
  const Demand demand = {std::move(caller), shape.MemoryBytes(), /*session=*/true};
  CO_ASSIGN_OR_RETURN(Slots::Grant grant, co_await slots_.Acquire(demand, patience, {}));
  CO_ASSIGN_OR_RETURN(Booted booted,
                      co_await starters_.Run([&] { return Booted::Start(shape, &gate_); }));
  booted.memory = std::move(grant.memory);
  co_return booted;
}

absl::Status SessionTable::TakePlace() {
  const std::scoped_lock lock(mutex_);
  const auto taken =
      std::ranges::count_if(sessions_, [](const auto& entry) { return !entry.second->GoneFor(); });
  if (taken + starting_ >= places_) {
    return absl::ResourceExhaustedError("Every place for a session is taken.");
  }
  ++starting_;
  return absl::OkStatus();
}

std::shared_ptr<Session> SessionTable::Add(const std::string& id,
                                           std::shared_ptr<Session> session) {
  std::shared_ptr<Session>& listed = sessions_[id];
  if (!listed || !listed->Reserve(id, /*for_command=*/false).ok()) std::swap(listed, session);
  if (session) retired_.push_back(std::move(session));
  return listed;
}

absl::StatusOr<std::shared_ptr<Session>> SessionTable::Find(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = sessions_.find(id);
  if (found == sessions_.end()) return NoSession();
  return found->second;
}

absl::Duration SessionTable::Reap() {
  // Declared before the lock, so that they are destroyed without it.
  std::vector<std::shared_ptr<Session>> unused;
  const std::scoped_lock lock(mutex_);
  std::erase_if(sessions_, [&](const auto& entry) {
    const bool forgotten = entry.second->GoneFor() > kAfterlife && !entry.second->IsOwedTime();
    if (forgotten) retired_.push_back(entry.second);
    return forgotten;
  });
  for (std::shared_ptr<Session>& session : retired_) {
    if (session.use_count() == 1) unused.push_back(std::move(session));
  }
  std::erase(retired_, nullptr);
  return kReapInterval;
}

}  // namespace tollbox::executor
