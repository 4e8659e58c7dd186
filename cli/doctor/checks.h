#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/client/gateway.h"
#include "cli/doctor/installation.h"
#include "libs/json/value.h"
#include "libs/tlog/keys.h"

namespace tollbox::cli::doctor {

// What the checks found, in order. Nothing is amiss without its cure.
class Report {
 public:
  void Pass(std::string_view check, std::string_view detail);
  // Tollbox works, but less well than it could.
  void Warn(std::string_view check, std::string_view detail, std::string_view cure);
  void Fail(std::string_view check, std::string_view detail, std::string_view cure);

  int failures() const;
  json::Value ToJson() const;
  std::string ToText() const;

 private:
  struct Finding {
    std::string check, status, detail, cure;
  };

  std::vector<Finding> findings_;
};

// Each adds one or more findings, within a bounded time. Only CheckPaidCall changes anything.

// `release` is as from `uname -r`, and `settings` is /proc/sys.
void CheckKernel(std::string_view release, const std::filesystem::path& settings, Report& report);

// Has each service read its section.
void CheckConfig(const Installation& installation, Report& report);
// The data folder, and the port unless the stack is running.
void CheckRoom(const Installation& installation, Report& report);
// Asks the running executor, or starts one, about its cgroups and launchers.
void CheckSandboxes(const Installation& installation, Report& report);
void CheckImages(const Installation& installation, Report& report);
void CheckDatabase(const Installation& installation, Report& report);
void CheckChain(const Installation& installation, Report& report);

void CheckGateway(const Gateway& gateway, Report& report);
void CheckPaidCall(const Gateway& gateway, const std::optional<tlog::VerifierKey>& log_key,
                   Report& report);

}  // namespace tollbox::cli::doctor
