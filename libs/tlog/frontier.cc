#include "libs/tlog/frontier.h"

#include <absl/strings/str_join.h>

#include <bit>

namespace tollbox::tlog {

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
