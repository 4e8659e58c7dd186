#pragma once

#include <absl/functional/function_ref.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// RFC 6962 Merkle trees: hashing, and making and checking proofs. Hashes are 32 raw bytes.
namespace tollbox::tlog {

inline constexpr size_t kHashBytes = 32;

std::string LeafHash(std::string_view entry);
std::string NodeHash(std::string_view left, std::string_view right);

// The complete subtree over the 2^level leaves from index * 2^level. Its hash never changes.
struct NodeId {
  int level = 0;
  uint64_t index = 0;
  auto operator<=>(const NodeId&) const = default;
};

// The leaves from `begin` up to, but not including, `end`.
struct LeafRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

// A proof is a list of ranges' hashes, from the leaves upward. These say which ranges, so that a
// store can fetch every node that a proof needs at once: O(log size) of them.
// REQUIRES: index < size.
std::vector<LeafRange> InclusionRanges(uint64_t index, uint64_t size);
// REQUIRES: 0 < old_size <= new_size.
std::vector<LeafRange> ConsistencyRanges(uint64_t old_size, uint64_t new_size);

// The complete subtrees that make up a range from one of those lists or from leaf 0, largest first.
std::vector<NodeId> NodesOf(LeafRange range);

// The hash of a range, given the hashes of its NodesOf. With none, the hash of the empty tree.
std::string FoldHashes(std::span<const std::string> hashes);

// The proof that `ranges` describes.
std::vector<std::string> HashRanges(std::span<const LeafRange> ranges,
                                    absl::FunctionRef<std::string(NodeId)> hash_of);

bool VerifyInclusion(std::string_view leaf_hash, uint64_t index, uint64_t size,
                     std::span<const std::string> proof, std::string_view root);

// Nothing is consistent with an empty tree: a proof from one would prove nothing.
bool VerifyConsistency(uint64_t old_size, std::string_view old_root, uint64_t new_size,
                       std::string_view new_root, std::span<const std::string> proof);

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
