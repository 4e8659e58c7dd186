#include "executor-svc/engine/transcript.h"

#include <gtest/gtest.h>

#include <random>

#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

TEST(Transcript, GivesABrokenLastCharacterOnlyAtTheEnd) {
  Transcript transcript(Transcript::Keep::kFirst, 100);
  transcript.Append("hi\xe2");
  EXPECT_EQ(transcript.Read(0, false).bytes, "hi");
  EXPECT_EQ(transcript.Read(2, true).bytes, "\xe2");
  EXPECT_EQ(transcript.Read(INT64_MAX, true).end, 3);
}

TEST(Transcript, AnyReaderGetsWholeCharactersAtTheirOffsetsAndIsToldOfGaps) {
  constexpr std::string_view kCharacters[] = {"a", "é", "€", "😀"};
  std::mt19937 random(6);
  for (int round = 0; round < 2000; ++round) {
    std::string stream;
    while (stream.size() < 100) stream += kCharacters[random() % 4];
    const size_t capacity = 8 + random() % 120;
    Transcript transcript(round % 2 == 0 ? Transcript::Keep::kFirst : Transcript::Keep::kLatest,
                          capacity);
    int64_t offset = 0;
    std::string seen;
    bool told = false;
    for (size_t sent = 0; sent < stream.size();) {
      const std::string piece = stream.substr(sent, random() % 30);
      sent += piece.size();
      transcript.Append(piece);
      ASSERT_LE(transcript.size(), capacity);
      const Transcript::Excerpt read = transcript.Read(offset, sent == stream.size());
      ASSERT_TRUE(text::IsValidUtf8(read.bytes)) << "round " << round;
      ASSERT_EQ(read.bytes, stream.substr(read.end - read.bytes.size(), read.bytes.size()));
      seen += read.bytes;
      told |= read.truncated;
      offset = read.end;
    }
    ASSERT_EQ(told, seen != stream) << "round " << round;
  }
}

}  // namespace
}  // namespace tollbox::executor
