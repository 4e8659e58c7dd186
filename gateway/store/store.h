#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/config/config.h"

namespace tollbox::gateway {

// Where sessions' saves and snapshots are kept. An object's name is "HOLDER/NAME".
// Every method blocks, and is safe to call from any thread. No error's text holds a secret.
class Store {
 public:
  virtual ~Store() = default;

  // Atomic, and durable once it returns.
  virtual absl::Status Put(const std::string& name, std::string_view bytes) = 0;
  // NotFound: there is no such object.
  virtual absl::StatusOr<std::string> Get(const std::string& name) = 0;
  // The full names of the holder's objects, in no order.
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& holder) = 0;
  // An absent object is no error.
  virtual absl::Status Delete(const std::string& name) = 0;
  // Quickly checks that it takes a write. A good answer may be a second old.
  virtual absl::Status Probe() = 0;
};

struct StoreSettings {
  // Null if none is configured.
  std::shared_ptr<Store> store;
  // For each owner.
  int64_t quota_bytes = int64_t{128} << 30;
  // For all owners together. 0 is no limit.
  int64_t max_bytes = 0;
};

// Reads the `gateway.store` section, and makes the folder that it names. Faults are left in the
// section, for its Finish.
StoreSettings ReadStoreSettings(const config::Section& section);

}  // namespace tollbox::gateway
