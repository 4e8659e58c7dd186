#include "executor-svc/engine/chunker.h"

#include <absl/strings/str_join.h>
#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace tollbox::executor {
namespace {

std::vector<std::string> CutInPieces(std::string_view stream, std::mt19937& random) {
  Chunker chunker;
  std::vector<std::string> chunks;
  while (!stream.empty()) {
    const std::string_view piece = stream.substr(0, random() % 700'000);
    stream.remove_prefix(piece.size());
    chunker.Add(piece);
    while (std::optional<std::string> chunk = chunker.Next(stream.empty()))
      chunks.push_back(*chunk);
  }
  return chunks;
}

TEST(Chunker, AnEditChangesOnlyTheChunksAroundItHoweverTheBytesArrive) {
  std::mt19937 random(14);
  std::string stream(8 << 20, '\0');
  for (size_t i = 3 << 20; i < stream.size(); i += 4) stream[i] = static_cast<char>(random());
  const std::vector<std::string> before = CutInPieces(stream, random);
  ASSERT_TRUE(absl::StrJoin(before, "") == stream);
  ASSERT_GT(before.size(), 6);
  for (const std::string& chunk : before) {
    EXPECT_LE(chunk.size(), Chunker::kMaxBytes);
    if (&chunk != &before.back()) EXPECT_GT(chunk.size(), Chunker::kMinBytes);
  }
  for (int round = 0; round < 3; ++round) {
    const std::string edited = std::string(stream).insert((3 << 20) + random() % (4 << 20), "edit");
    const auto is_new = [&](const std::string& chunk) {
      return !std::ranges::contains(before, chunk);
    };
    EXPECT_LE(std::ranges::count_if(CutInPieces(edited, random), is_new), 2) << "round " << round;
  }
}

}  // namespace
}  // namespace tollbox::executor
