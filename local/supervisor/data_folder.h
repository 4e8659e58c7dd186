#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "common/files/unique_fd.h"

namespace tollbox::local {

// Everything that a stack keeps. One process at a time may have it open.
class DataFolder {
 public:
  // Makes what is missing. FailedPrecondition: another process has it open.
  static absl::StatusOr<DataFolder> Open(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path keys() const { return path_ / "keys"; }
  std::filesystem::path logs() const { return path_ / "logs"; }
  std::filesystem::path run() const { return path_ / "run"; }
  // Holds the network and the day on which the stack first sold on it.
  std::filesystem::path selling_since() const { return path_ / "selling-since"; }

  // The secret in keys/NAME. `generate` is called only the first time.
  absl::StatusOr<std::string> Key(std::string_view name,
                                  absl::FunctionRef<std::string()> generate) const;
  // How a process whose working directory is run() names run/SERVICE.sock. The kernel limits a
  // socket's path to 107 bytes, so in a deep folder the address is relative.
  std::string SocketAddress(std::string_view service) const;

 private:
  DataFolder(std::filesystem::path path, UniqueFd lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  UniqueFd lock_;
};

// Makes a folder that only its owner may enter, unless it exists.
absl::Status MakePrivateFolder(const std::filesystem::path& path);

// 32 random hex digits.
std::string RandomToken();

}  // namespace tollbox::local
