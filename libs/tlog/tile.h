#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libs/tlog/merkle.h"

// C2SP tlog-tiles: a log as files that never change.
namespace tollbox::tlog {

inline constexpr int kTileHeight = 8;
inline constexpr int kTileWidth = 1 << kTileHeight;

struct Tile {
  // Reads what follows "tile/", such as "0/x001/234.p/5" or "entries/000". Nothing for any other
  // spelling, or for a tile that no log of under 2^63 entries has.
  static std::optional<Tile> Parse(std::string_view path);
  std::string Path() const;

  // The subtrees whose hashes it holds. For a bundle, the leaves whose entries it holds.
  std::vector<NodeId> Nodes() const;

  bool operator==(const Tile&) const = default;

  // It holds entries and not hashes, and its level is 0.
  bool is_bundle = false;
  int level = 0;
  uint64_t index = 0;
  int width = kTileWidth;
};

// REQUIRES: an entry of at most 65,535 bytes.
void AppendToBundle(std::string_view entry, std::string& bundle);

}  // namespace tollbox::tlog
