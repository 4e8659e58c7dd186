#include "executor-svc/engine/chunker.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>

namespace tollbox::executor {
namespace {

// A cut comes once in 512 KiB, on average.
constexpr int kCutBits = 19;

// A gear hash: each byte shifts out after 64 more. Another table would only cost one whole save.
size_t FindCut(std::string_view bytes) {
  static const std::array<uint64_t, 256> gears = [] {
    std::array<uint64_t, 256> table{};
    std::ranges::generate(table, std::mt19937_64());
    return table;
  }();
  const uint64_t* const gear = gears.data();
  const auto* const data = reinterpret_cast<const unsigned char*>(bytes.data());
  uint64_t hash = 0;
  for (size_t at = Chunker::kMinBytes, end = bytes.size(); at < end; ++at) {
    hash = (hash << 1) + gear[data[at]];
    if (hash >> (64 - kCutBits) == 0) return at + 1;
  }
  return bytes.size();
}

}  // namespace

std::optional<std::string> Chunker::Next(bool ended) {
  if (pending_.size() < (ended ? 1 : kMaxBytes)) return std::nullopt;
  std::string chunk = pending_.substr(0, FindCut(std::string_view(pending_).substr(0, kMaxBytes)));
  pending_.erase(0, chunk.size());
  return chunk;
}

}  // namespace tollbox::executor
