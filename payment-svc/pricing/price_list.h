#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/config/config.h"

namespace tollbox::payment {

// What each price class costs, in millionths of a dollar.
class PriceList {
 public:
  // The defaults.
  PriceList();
  // The defaults, with the operator's changes.
  static PriceList Read(const config::Section& prices);

  // "session:N" and "snapshot:N" cost N times their class.
  std::optional<int64_t> Find(const std::string& price_class) const;
  const std::map<std::string, int64_t>& all() const { return prices_; }

 private:
  std::map<std::string, int64_t> prices_;
};

}  // namespace tollbox::payment
