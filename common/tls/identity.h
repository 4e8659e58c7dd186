#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tollbox::tls {

// The DNS name that a service's certificate bears, wherever the service runs.
std::string NameOf(std::string_view service);

struct Files {
  std::filesystem::path certificate;
  std::filesystem::path key;
  // The roots that peers must chain to. Only mutual TLS has them.
  std::filesystem::path roots;
};

// What the files held at one moment, as PEM.
struct Material {
  std::string certificate;
  std::string key;
  std::string roots;
  absl::Time expires;
};

// A certificate and its key, which follow their files. Thread-safe.
class Identity {
 public:
  // The key must fit the certificate. With roots, the certificate must also chain to them, be in
  // date, suit both servers and clients, and bear `name`. InvalidArgument says which is not so.
  static absl::StatusOr<std::shared_ptr<Identity>> Load(Files files, std::string name = "");

  bool mutual() const { return !files_.roots.empty(); }
  // A different pointer after each change.
  std::shared_ptr<const Material> Current() const;

  // Takes up changed files if they pass Load's checks. Otherwise it logs why, and keeps the last.
  void Reload();

  // Calls `watcher` now and after each change, until it returns false.
  using Watcher = std::function<bool(const Material&)>;
  void Watch(Watcher watcher);

 private:
  Identity(Files files, std::string name) : files_(std::move(files)), name_(std::move(name)) {}

  const Files files_;
  const std::string name_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<const Material> current_ ABSL_GUARDED_BY(mutex_);
  std::vector<Watcher> watchers_ ABSL_GUARDED_BY(mutex_);
  absl::Status last_fault_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::tls
