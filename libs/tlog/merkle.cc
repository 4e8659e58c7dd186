#include "libs/tlog/merkle.h"

#include <absl/log/absl_check.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <bit>

#include "libs/crypto/crypto.h"

namespace tollbox::tlog {
namespace {

// Where the tree over two or more leaves divides.
uint64_t Split(LeafRange range) {
  return range.begin + std::bit_floor(range.end - range.begin - 1);
}

// Moves `range` to its left or right child, and returns the other one.
LeafRange Descend(LeafRange& range, bool to_left) {
  const uint64_t split = Split(range);
  if (to_left) return {split, std::exchange(range.end, split)};
  return {std::exchange(range.begin, split), split};
}

bool AreHashes(std::span<const std::string> proof) {
  return std::ranges::all_of(proof, [](const auto& hash) { return hash.size() == kHashBytes; });
}

}  // namespace

std::string LeafHash(std::string_view entry) {
  return crypto::Sha256({std::string_view("\0", 1), entry});
}

std::string NodeHash(std::string_view left, std::string_view right) {
  return crypto::Sha256({"\1", left, right});
}

std::vector<LeafRange> InclusionRanges(uint64_t index, uint64_t size) {
  ABSL_CHECK(index < size);
  std::vector<LeafRange> ranges;
  for (LeafRange range{0, size}; range.end - range.begin > 1;) {
    ranges.push_back(Descend(range, index < Split(range)));
  }
  std::ranges::reverse(ranges);
  return ranges;
}

std::vector<LeafRange> ConsistencyRanges(uint64_t old_size, uint64_t new_size) {
  ABSL_CHECK(0 < old_size && old_size <= new_size);
  std::vector<LeafRange> ranges;
  LeafRange range{0, new_size};
  while (range.end != old_size) ranges.push_back(Descend(range, old_size <= Split(range)));
  // If that is the whole old tree, the verifier has its hash already.
  if (range.begin != 0) ranges.push_back(range);
  std::ranges::reverse(ranges);
  return ranges;
}

std::vector<NodeId> NodesOf(LeafRange range) {
  std::vector<NodeId> nodes;
  while (range.begin < range.end) {
    const int level = std::bit_width(range.end - range.begin) - 1;
    nodes.push_back({level, range.begin >> level});
    range.begin += uint64_t{1} << level;
  }
  return nodes;
}

std::string FoldHashes(std::span<const std::string> hashes) {
  if (hashes.empty()) return crypto::Sha256({});
  std::string hash = hashes.back();
  for (size_t i = hashes.size() - 1; i > 0; --i) hash = NodeHash(hashes[i - 1], hash);
  return hash;
}

std::vector<std::string> HashRanges(std::span<const LeafRange> ranges,
                                    absl::FunctionRef<std::string(NodeId)> hash_of) {
  std::vector<std::string> proof;
  for (const LeafRange range : ranges) {
    std::vector<std::string> hashes;
    for (const NodeId node : NodesOf(range)) hashes.push_back(hash_of(node));
    proof.push_back(FoldHashes(hashes));
  }
  return proof;
}

bool VerifyInclusion(std::string_view leaf_hash, uint64_t index, uint64_t size,
                     std::span<const std::string> proof, std::string_view root) {
  if (index >= size || leaf_hash.size() != kHashBytes || !AreHashes(proof)) return false;
  const std::vector<LeafRange> ranges = InclusionRanges(index, size);
  if (ranges.size() != proof.size()) return false;
  std::string hash(leaf_hash);
  for (size_t i = 0; i < proof.size(); ++i) {
    hash = ranges[i].begin > index ? NodeHash(hash, proof[i]) : NodeHash(proof[i], hash);
  }
  return hash == root;
}

bool VerifyConsistency(uint64_t old_size, std::string_view old_root, uint64_t new_size,
                       std::string_view new_root, std::span<const std::string> proof) {
  if (old_size == 0 || old_size > new_size || !AreHashes(proof)) return false;
  const std::vector<LeafRange> ranges = ConsistencyRanges(old_size, new_size);
  if (ranges.size() != proof.size()) return false;

  // Both roots grow from the last complete subtree of the old tree.
  const bool starts_in_proof = !ranges.empty() && ranges.front().end == old_size;
  std::string old_hash(starts_in_proof ? proof.front() : old_root);
  std::string new_hash = old_hash;
  for (size_t i = starts_in_proof ? 1 : 0; i < proof.size(); ++i) {
    if (ranges[i].begin >= old_size) {
      new_hash = NodeHash(new_hash, proof[i]);
    } else {
      old_hash = NodeHash(proof[i], old_hash);
      new_hash = NodeHash(proof[i], new_hash);
    }
  }
  return old_hash == old_root && new_hash == new_root;
}

std::optional<Frontier> Frontier::Restore(uint64_t size, std::string_view hashes) {
  if (hashes.size() != std::popcount(size) * kHashBytes) return std::nullopt;
  Frontier frontier;
  frontier.size_ = size;
  for (; !hashes.empty(); hashes.remove_prefix(kHashBytes)) {
    frontier.hashes_.emplace_back(hashes.substr(0, kHashBytes));
  }
  return frontier;
}

std::vector<std::string> Frontier::Append(std::string leaf_hash) {
  std::vector<std::string> completed;
  completed.push_back(std::move(leaf_hash));
  for (int carries = std::countr_one(size_); carries > 0; --carries) {
    completed.push_back(NodeHash(hashes_.back(), completed.back()));
    hashes_.pop_back();
  }
  hashes_.push_back(completed.back());
  ++size_;
  return completed;
}

std::string Frontier::Serialize() const { return absl::StrJoin(hashes_, ""); }

}  // namespace tollbox::tlog
