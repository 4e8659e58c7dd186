#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tollbox::local {

// In the order of starting. They stop in reverse, so each outlives its callers.
inline constexpr std::array<std::string_view, 5> kServices = {"ledger", "payment", "iam",
                                                              "executor", "gateway"};
inline constexpr std::array<std::string_view, 3> kServicesWithDatabase = {"ledger", "payment",
                                                                          "iam"};

enum class Mode { kLocal, kInHouse, kSelling };

// "local", "in-house" or "selling".
std::string_view ModeName(Mode mode);

// The command line of `tollbox up`.
struct Flags {
  // Zero takes any free port.
  std::optional<int> port;
  std::filesystem::path data = "data";
  std::optional<std::filesystem::path> config;
  std::optional<std::filesystem::path> policy;
  bool monitor = false;
};

// What the flags and the operator's file ask of `tollbox up` itself. Paths are absolute.
struct Settings {
  // Checks the top level and the `local` section. The other sections are the services' to check.
  static absl::StatusOr<Settings> Read(const Flags& flags);

  Mode mode = Mode::kLocal;
  // What `payment.network` says.
  std::string network;
  // An outside facilitator settles, so no gas key is made.
  bool facilitated = false;
  std::optional<std::filesystem::path> config;
  std::optional<std::filesystem::path> policy;
  int port = 0;
  int rpc_port = 0;
  std::filesystem::path anvil;
  // The program, with --monitor.
  std::optional<std::filesystem::path> prometheus;
  int monitor_port = 0;
  // For the services that name no database of their own.
  std::optional<std::string> database_url;
  bool private_database = true;
  // The name of the log's key, if that has yet to be made.
  std::string log_origin;
  bool first_call = true;
};

}  // namespace tollbox::local
