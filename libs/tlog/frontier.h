#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libs/tlog/merkle.h"

namespace tollbox::tlog {

// The right edge of a tree: all that it takes to append and to know the root, in O(log size) space.
class Frontier {
 public:
  // `hashes` is what Serialize gave at that size. Nothing, if its length does not fit.
  static std::optional<Frontier> Restore(uint64_t size, std::string_view hashes);

  // Returns the hashes of the subtrees that this leaf completes, by level: first its own.
  std::vector<std::string> Append(std::string leaf_hash);

  uint64_t size() const { return size_; }
  std::string Root() const { return FoldHashes(hashes_); }
  std::string Serialize() const;

 private:
  uint64_t size_ = 0;
  // Of NodesOf({0, size_}).
  std::vector<std::string> hashes_;
};

}  // namespace tollbox::tlog
