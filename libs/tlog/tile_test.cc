#include "libs/tlog/tile.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

namespace tollbox::tlog {
namespace {

TEST(Tile, ReadsTheSpecifiedPaths) {
  EXPECT_EQ(Tile::Parse("0/000"), Tile{});
  EXPECT_EQ(Tile::Parse("1/x001/x234/067.p/8"), (Tile{.level = 1, .index = 1234067, .width = 8}));
  EXPECT_EQ(Tile::Parse("entries/x001/000"), (Tile{.is_bundle = true, .index = 1000}));
}

TEST(Tile, RefusesEveryOtherSpelling) {
  for (const char* path :
       {"",           "0",         "0/",     "0/0",       "00/000",      "+0/000",     "-1/000",
        "0/x000/001", "0/001/002", "0/x001", "0/000.p/0", "0/000.p/256", "0/000.p/01", "0/000.p/-1",
        "0/000.p/",   "0/000.p",   "0/000 ", "8/0/000",   "data/000",    "0/../000"}) {
    EXPECT_EQ(Tile::Parse(path), std::nullopt) << path;
  }
}

TEST(Tile, RefusesOneWhoseLeavesCannotBeCounted) {
  EXPECT_TRUE(Tile::Parse("7/000.p/127"));
  for (const char* path :
       {"7/000.p/128", "7/000", "8/000.p/1", "63/000", "2147483647/000",
        "0/x036/x028/x797/x018/x963/967", "0/x999/x999/x999/x999/x999/x999/999"}) {
    EXPECT_EQ(Tile::Parse(path), std::nullopt) << path;
  }
}

TEST(Tile, ReadsWhatItWritesAndNothingElse) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) {
    const Tile tile{.level = static_cast<int>(random() % 3),
                    .index = random() >> (26 + random() % 38),
                    .width = 1 + static_cast<int>(random() % kTileWidth)};
    std::string path = tile.Path();
    ASSERT_EQ(Tile::Parse(path), tile) << path;
    path[random() % path.size()] = "0123456789x/.p-"[random() % 15];
    if (path != tile.Path()) ASSERT_NE(Tile::Parse(path), tile) << path;
  }
}

TEST(Tile, HoldsTheSubtreesOfItsLevel) {
  EXPECT_THAT((Tile{.level = 2, .index = 3, .width = 2}.Nodes()),
              testing::ElementsAre(NodeId{16, 768}, NodeId{16, 769}));
}

TEST(Bundle, GivesEachEntryItsLength) {
  std::string bundle;
  AppendToBundle("{}", bundle);
  AppendToBundle(std::string(0x1F0, 'a'), bundle);
  EXPECT_EQ(bundle, std::string("\0\2{}\1\xF0", 6) + std::string(0x1F0, 'a'));
}

}  // namespace
}  // namespace tollbox::tlog
