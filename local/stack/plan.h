#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"
#include "local/servers/servers.h"
#include "local/stack/settings.h"
#include "local/supervisor/data_folder.h"

namespace tollbox::local {

// All that is settled before anything starts: keys, ports, and the services' configuration.
class Plan {
 public:
  // Generates missing keys, reserves ports, and writes run/defaults.yaml.
  static absl::StatusOr<Plan> Make(const Settings& settings, const DataFolder& folder);

  // Writes run/defaults.yaml again, for this instance of the local chain.
  absl::Status SetChainInstance(std::string_view id);

  // Call it once the stack serves. From then on a shop is no longer new.
  absl::Status RecordOpening(const DataFolder& folder) const;

  // The defaults, then the operator's file.
  const std::vector<std::filesystem::path>& config_files() const { return config_files_; }
  // local.json, less `pids`. It follows the operator's file where that overrides a default.
  const json::Value& description() const { return description_; }
  const std::optional<Postgres>& postgres() const { return postgres_; }
  const std::optional<Chain>& chain() const { return chain_; }
  const std::optional<Prometheus>& prometheus() const { return prometheus_; }
  // Whether other machines can reach the gateway.
  bool exposed() const { return exposed_; }
  // A service's `drain_delay` and `drain_timeout` together, and the gateway's time to save
  // sessions.
  absl::Duration drain_time(std::string_view service) const { return drain_times_.at(service); }
  // The executor's `drain_sessions`.
  absl::Duration drain_sessions() const { return drain_sessions_; }

 private:
  Plan() = default;

  // Gives the number of a port that is ours while the plan lives.
  absl::StatusOr<int> Reserve(int number = 0);
  // The same for the port that `file` names, or else for any, which the file then names.
  absl::StatusOr<int> ReserveRemembered(const std::filesystem::path& file);
  void SetDefault(std::string_view service, std::string_view key, json::Value value);
  absl::Status PlanAddresses(const Settings& settings, const DataFolder& folder);
  absl::Status PlanKeys(const Settings& settings, const DataFolder& folder);
  absl::Status PlanDatabase(const Settings& settings, const DataFolder& folder);
  void PlanSessions(const Settings& settings, const DataFolder& folder);
  void PlanShop(const Settings& settings, const DataFolder& folder);
  absl::Status PlanChain(const Settings& settings, const DataFolder& folder);
  absl::Status PlanMonitor(const Settings& settings, const DataFolder& folder);
  absl::Status WriteDefaults() const;
  absl::Status Describe();

  std::vector<Port> ports_;
  json::Value defaults_;
  std::vector<std::filesystem::path> config_files_;
  json::Value description_;
  std::optional<Postgres> postgres_;
  std::optional<Chain> chain_;
  std::optional<Prometheus> prometheus_;
  bool exposed_ = false;
  // For a new shop, what DataFolder::selling_since is to hold.
  std::string opening_;
  std::map<std::string_view, absl::Duration> drain_times_;
  absl::Duration drain_sessions_;
};

}  // namespace tollbox::local
