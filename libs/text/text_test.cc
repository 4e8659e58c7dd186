#include "libs/text/text.h"

#include <gtest/gtest.h>

#include <random>

namespace tollbox::text {
namespace {

TEST(Utf8, ReplacesEachIllFormedSequenceOnce) {
  EXPECT_EQ(ToValidUtf8("hi\xe2"), "hi\uFFFD");
  EXPECT_EQ(ToValidUtf8("\xe2\x82x\xff€"), "\uFFFDx\uFFFD€");
  EXPECT_FALSE(IsValidUtf8("\xed\xa0\x80"));
  EXPECT_FALSE(IsValidUtf8("\xc0\xaf"));
}

TEST(Utf8, ACutFallsBetweenCharacters) {
  const std::string_view whole = "a€😀é";
  for (size_t size = 0; size <= whole.size(); ++size) {
    const std::string_view cut = whole.substr(0, size);
    EXPECT_TRUE(IsValidUtf8(DropCutCharacter(cut)));
    EXPECT_EQ(DropCutCharacter(cut) == cut, IsValidUtf8(cut));
  }
}

TEST(Utf8, RepairGivesValidTextAndLeavesValidTextAlone) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string bytes(random() % 6, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string repaired = ToValidUtf8(bytes);
    ASSERT_TRUE(IsValidUtf8(repaired));
    ASSERT_EQ(repaired == bytes, IsValidUtf8(bytes));
  }
}

TEST(Quote, IsShortAndPrintable) {
  EXPECT_EQ(Quote("a\nb"), "\"a?b\"");
  EXPECT_EQ(Quote(std::string(63, 'x') + "€€"), "\"" + std::string(63, 'x') + "...\"");
}

TEST(Closest, SuggestsOnlyNearMisses) {
  const std::vector<std::string> names = {"default", "tools", "limits"};
  EXPECT_EQ(Closest("Limtis", names), "limits");
  EXPECT_EQ(Closest("banana", names), std::nullopt);
}

}  // namespace
}  // namespace tollbox::text
