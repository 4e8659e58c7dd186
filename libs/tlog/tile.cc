#include "libs/tlog/tile.h"

#include <absl/log/absl_check.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

namespace tollbox::tlog {
namespace {

constexpr std::string_view kBundles = "entries";
constexpr std::string_view kPartial = ".p/";
constexpr int kSizeBits = 63;

bool Fits(const Tile& tile) {
  if (tile.level < 0 || tile.level > kSizeBits / kTileHeight) return false;
  if (tile.width < 1 || tile.width > kTileWidth) return false;
  const uint64_t most_nodes = uint64_t{INT64_MAX} >> (tile.level * kTileHeight);
  const auto width = static_cast<uint64_t>(tile.width);
  return width <= most_nodes && tile.index <= (most_nodes - width) / kTileWidth;
}

}  // namespace

std::optional<Tile> Tile::Parse(std::string_view path) {
  using Halves = std::pair<std::string_view, std::string_view>;
  const auto [whole, width] = Halves(absl::StrSplit(path, absl::MaxSplits(kPartial, 1)));
  const auto [level, index] = Halves(absl::StrSplit(whole, absl::MaxSplits('/', 1)));
  Tile tile{.is_bundle = level == kBundles};
  const bool has_numbers =
      (tile.is_bundle || absl::SimpleAtoi(level, &tile.level)) &&
      absl::SimpleAtoi(absl::StrReplaceAll(index, {{"x", ""}, {"/", ""}}), &tile.index) &&
      (width.empty() || absl::SimpleAtoi(width, &tile.width));
  // Writing it again refuses every other spelling.
  if (!has_numbers || !Fits(tile) || tile.Path() != path) return std::nullopt;
  return tile;
}

std::string Tile::Path() const {
  std::string number = absl::StrFormat("%03d", index % 1000);
  for (uint64_t rest = index / 1000; rest > 0; rest /= 1000) {
    number = absl::StrFormat("x%03d/%s", rest % 1000, number);
  }
  if (width != kTileWidth) absl::StrAppend(&number, kPartial, width);
  return is_bundle ? absl::StrCat(kBundles, "/", number) : absl::StrCat(level, "/", number);
}

std::vector<NodeId> Tile::Nodes() const {
  std::vector<NodeId> nodes;
  nodes.reserve(width);
  for (int i = 0; i < width; ++i) nodes.push_back({level * kTileHeight, index * kTileWidth + i});
  return nodes;
}

void AppendToBundle(std::string_view entry, std::string& bundle) {
  ABSL_CHECK(entry.size() <= UINT16_MAX);
  bundle += static_cast<char>(entry.size() >> 8);
  bundle += static_cast<char>(entry.size() & 0xFF);
  bundle += entry;
}

}  // namespace tollbox::tlog
