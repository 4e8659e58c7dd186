#include "executor-svc/guest/tar.h"

#include <gtest/gtest.h>

#include <random>

namespace tollbox::executor::guest {
namespace {

std::expected<std::optional<TarEntry>, int> ReadHeaderFrom(std::string_view bytes) {
  return ReadTarHeader([&](std::span<char> room) {
    if (room.size() > bytes.size()) return false;
    bytes.remove_prefix(bytes.copy(room.data(), room.size()));
    return true;
  });
}

TarEntry RandomEntry(std::mt19937_64& random) {
  const auto name = [&] {
    std::string text(random() % (random() % 4 == 0 ? 2000 : 110), 'a');
    for (char& byte : text) byte = static_cast<char>(1 + random() % 255);
    return text;
  };
  return {.path = name(),
          .type = static_cast<TarEntry::Type>("01256"[random() % 5]),
          .mode = static_cast<uint32_t>(random() % 010000),
          .size = random() >> (random() % 64),
          .seconds = static_cast<int64_t>(random()) >> (random() % 64),
          .nanoseconds = static_cast<uint32_t>(random() % 1'000'000'000),
          .target = name()};
}

TEST(Tar, AnyHeaderRoundTripsInWholeBlocks) {
  std::mt19937_64 random(14);
  for (int round = 0; round < 1000; ++round) {
    const TarEntry entry = RandomEntry(random);
    const std::string header = EncodeTarHeader(entry);
    ASSERT_EQ(TarPadding(header.size()), 0);
    ASSERT_TRUE(ReadHeaderFrom(header).value() == entry) << "round " << round;
  }
  EXPECT_FALSE(ReadHeaderFrom(TarEnding()).value());
}

TEST(Tar, ADamagedHeaderIsRefusedOrStaysWithinItsBytes) {
  std::mt19937_64 random(15);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string header = EncodeTarHeader(RandomEntry(random));
    ASSERT_FALSE(ReadHeaderFrom(header.substr(0, random() % header.size())));
    // The records have no checksum, so they get the most.
    header[kTarBlockBytes - 8 + random() % 48] = "0 =\n9.-x"[random() % 8];
    const auto read = ReadHeaderFrom(header);
    refused += read ? 0 : 1;
    if (read) ASSERT_LT((*read)->path.size() + (*read)->target.size(), header.size());
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace tollbox::executor::guest
