#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <memory>
#include <optional>

#include "common/config/config.h"
#include "common/process/child.h"
#include "libs/json/value.h"
#include "local/stack/plan.h"
#include "local/supervisor/supervisor.h"

namespace tollbox::cli::doctor {

// What `tollbox up` would make of a config and a data folder, worked out in a scratch folder so
// that neither is touched.
class Installation {
 public:
  // A service that was started only to see what it says.
  struct Trial {
    process::Child child;
    local::LogFile log;
  };

  // With no `config`, it takes the one that the running stack was given.
  static absl::StatusOr<std::unique_ptr<Installation>> Open(
      const std::optional<std::filesystem::path>& config, const std::filesystem::path& data);
  ~Installation();

  const std::filesystem::path& data() const { return data_; }
  const std::filesystem::path& scratch() const { return scratch_; }
  const local::Settings& settings() const { return settings_; }
  // The defaults, with the operator's file over them.
  const config::Section& config() const { return *config_; }
  // The stack's local.json, or null unless its gateway answers.
  const json::Value& running() const { return running_; }
  // Whether this `database_url` only stands for the PostgreSQL that `tollbox up` would start.
  bool IsPrivateDatabase(std::string_view url) const {
    return plan_->postgres() && plan_->postgres()->Url() == url;
  }
  // Nothing if there is none, or its key has yet to be made.
  std::optional<std::string> GasAddress() const;

  // Starts a service on `config` alone, or on `config` laid over the installation's own.
  enum class Base { kNothing, kInstallation };
  absl::StatusOr<Trial> Start(std::string_view service, Base base, const json::Value& config) const;

 private:
  Installation() = default;
  absl::Status Rehearse();

  std::filesystem::path data_, scratch_;
  local::Settings settings_;
  json::Value running_;
  std::optional<local::Plan> plan_;
  std::optional<config::Section> config_;
};

}  // namespace tollbox::cli::doctor
