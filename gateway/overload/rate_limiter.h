#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <string>
#include <unordered_map>

// Neither class is thread-safe.
namespace tollbox::gateway {

// A time for each of a bounded number of names. One that has passed is forgotten.
class ExpiryTable {
 public:
  explicit ExpiryTable(size_t capacity = 65'536) : capacity_(capacity) {}

  // `now`, if it has none that is later.
  absl::Time Of(const std::string& name, absl::Time now) const;
  bool Has(const std::string& name, absl::Time now) const { return Of(name, now) > now; }
  bool HasRoomFor(const std::string& name, absl::Time now);
  // Does nothing if there is no room.
  void Set(const std::string& name, absl::Time deadline, absl::Time now);

 private:
  const size_t capacity_;
  std::unordered_map<std::string, absl::Time> deadlines_;
  absl::Time next_sweep_ = absl::InfinitePast();
};

// Lets each name spend `count` units a period, all at once if it likes. A cost may be known only
// afterwards, so spending past the limit is possible, and is waited off. Names that find the table
// full share one allowance.
class RateLimiter {
 public:
  RateLimiter(int64_t count, absl::Duration period, size_t names = 65'536)
      : period_(period), per_unit_(period / count), repaid_(names) {}

  // How long until it may spend one more. Zero if it may now.
  absl::Duration Wait(const std::string& name, absl::Time now);
  // Negative units give some back.
  void Spend(const std::string& name, int64_t units, absl::Time now);

 private:
  const absl::Duration period_;
  const absl::Duration per_unit_;
  // When all that each name has spent will have been made up.
  ExpiryTable repaid_;
  absl::Time others_repaid_ = absl::InfinitePast();
};

}  // namespace tollbox::gateway
