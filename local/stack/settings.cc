#include "local/stack/settings.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "common/config/config.h"
#include "common/files/files.h"
#include "libs/tlog/keys.h"
#include "local/supervisor/data_folder.h"

namespace tollbox::local {
namespace {

namespace fs = std::filesystem;

constexpr int kDefaultPort = 8402;
constexpr int kMaxPort = 65535;

// A pipe will not do: each service reads the file, and again at each restart.
absl::StatusOr<std::optional<fs::path>> FindFile(std::string_view flag,
                                                 const std::optional<fs::path>& path) {
  if (!path) return std::nullopt;
  std::error_code error;
  if (fs::is_regular_file(*path, error)) return fs::absolute(*path);
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " ", path->string(), ": ", error ? error.message() : "not a file"));
}

Mode ReadMode(const config::Section& root) {
  if (!root.Flag("payments", true)) return Mode::kInHouse;
  const config::Section payment = root.Child("payment");
  if (payment.Has("pay_to")) return Mode::kSelling;
  // Local mode takes test money, so it must not be what a forgotten line falls back to.
  if (payment.Text("network", "base-sepolia") != "base-sepolia") {
    payment.Reject("pay_to", "must be set to sell on the network that payment.network names");
  }
  return Mode::kLocal;
}

int ReadPort(const config::Section& gateway, std::optional<int> flag) {
  if (!gateway.Has("listen")) return flag.value_or(kDefaultPort);
  const std::string listen = gateway.Text("listen", "");
  const size_t colon = listen.rfind(':');
  int port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(listen.substr(colon + 1), &port) ||
      port < 1 || port > kMaxPort) {
    gateway.Reject("listen", "must be a host and a port, such as 0.0.0.0:8402");
  } else if (flag && *flag != port) {
    gateway.Reject("listen", "names another port than --port does; keep one");
  }
  return port;
}

bool EveryServiceNamesDatabase(const config::Section& root) {
  return std::ranges::all_of(kServicesWithDatabase, [&](std::string_view service) {
    return root.Child(service).TextOrSecret("database_url").has_value();
  });
}

void ReadLocalSection(const config::Section& local, Settings& settings) {
  settings.rpc_port = static_cast<int>(local.Integer("rpc_port", 0, {.max = kMaxPort}));
  settings.database_url = local.TextOrSecret("database_url");
  settings.first_call = local.Flag("first_call", true);
  settings.anvil =
      local.Path("anvil").value_or(files::ProgramFolder().parent_path() / "libexec/anvil");
  if (settings.mode == Mode::kLocal && access(settings.anvil.c_str(), X_OK) != 0) {
    local.Reject("anvil", "must name the anvil program, which local mode needs; there is none at " +
                              settings.anvil.string());
  }
  settings.log_origin = local.Text("log_origin", "tollbox.local/" + RandomToken().substr(0, 12));
  if (!tlog::IsValidKeyName(settings.log_origin)) {
    local.Reject("log_origin", "must be a name with no space or +, such as example.com/log");
  }
}

void ReadMonitor(const config::Section& local, bool wanted, Settings& settings) {
  settings.monitor_port = static_cast<int>(local.Integer("monitor_port", 0, {.max = kMaxPort}));
  const fs::path program =
      local.Path("prometheus")
          .value_or(files::ProgramFolder().parent_path() / "libexec/prometheus");
  if (!wanted) return;
  settings.prometheus = fs::absolute(program);
  if (access(program.c_str(), X_OK) != 0) {
    local.Reject("prometheus",
                 "must name the program that --monitor runs; there is none at " + program.string());
  }
}

}  // namespace

std::string_view ModeName(Mode mode) {
  constexpr std::array<std::string_view, 3> kNames = {"local", "in-house", "selling"};
  return kNames[static_cast<size_t>(mode)];
}

absl::StatusOr<Settings> Settings::Read(const Flags& flags) {
  if (flags.port && (*flags.port < 0 || *flags.port > kMaxPort)) {
    return absl::InvalidArgumentError("--port must be from 1 to 65535, or 0 for any free port");
  }
  Settings settings;
  ABSL_ASSIGN_OR_RETURN(settings.config, FindFile("--config", flags.config));
  ABSL_ASSIGN_OR_RETURN(settings.policy, FindFile("--policy", flags.policy));
  std::vector<fs::path> files;
  if (settings.config) files.push_back(*settings.config);
  ABSL_ASSIGN_OR_RETURN(const config::Section root, config::Section::Load(files));

  settings.mode = ReadMode(root);
  settings.network = root.Child("payment").Text("network", "");
  settings.facilitated = root.Child("payment").Has("facilitator");
  settings.port = ReadPort(root.Child("gateway"), flags.port);
  ReadLocalSection(root.Child("local"), settings);
  ReadMonitor(root.Child("local"), flags.monitor, settings);
  settings.private_database = !settings.database_url && !EveryServiceNamesDatabase(root);
  if (const config::Section iam = root.Child("iam"); settings.policy && iam.Has("policy_file")) {
    iam.Reject("policy_file", "is set, and so is --policy; keep one");
  }
  for (const std::string_view service : kServices) root.Ignore(service);
  ABSL_RETURN_IF_ERROR(root.Finish());
  return settings;
}

}  // namespace tollbox::local
