#include "executor-svc/guest/protocol.h"

#include <gtest/gtest.h>

#include <random>

namespace tollbox::executor::guest {
namespace {

class Protocol : public testing::Test {
 protected:
  uint32_t Below(size_t bound) { return static_cast<uint32_t>(random_() % bound); }

  std::string Bytes(size_t most) {
    std::string bytes(Below(most + 1), '\0');
    // Mostly zeros and small numbers, which look like types and lengths.
    for (char& byte : bytes) byte = static_cast<char>(Below(2) == 0 ? 0 : Below(1 << Below(9)));
    return bytes;
  }

  std::vector<Frame> Frames() {
    std::vector<Frame> frames(1 + Below(8));
    for (Frame& frame : frames) {
      frame = {static_cast<Type>(1 + Below(static_cast<size_t>(Type::kIdle))), Below(UINT32_MAX),
               Bytes(300)};
    }
    return frames;
  }

  static std::string Join(const std::vector<Frame>& frames) {
    std::string stream;
    for (const Frame& frame : frames) stream += Encode(frame);
    return stream;
  }

  std::vector<Frame> DecodeInPieces(std::string_view stream) {
    Decoder decoder;
    std::vector<Frame> frames;
    while (!stream.empty()) {
      const std::string_view piece = stream.substr(0, Below(40));
      stream.remove_prefix(piece.size());
      decoder.Feed(piece);
      while (std::optional<Frame> frame = decoder.Next()) frames.push_back(*frame);
    }
    return frames;
  }

  std::mt19937 random_{20240229};
};

TEST_F(Protocol, FramesSurviveAnySplit) {
  for (int round = 0; round < 300; ++round) {
    const std::vector<Frame> frames = Frames();
    ASSERT_EQ(DecodeInPieces(Join(frames)), frames) << "round " << round;
  }
}

TEST_F(Protocol, ADamagedStreamGivesOnlyWhatItHolds) {
  for (int round = 0; round < 500; ++round) {
    std::string stream = Join(Frames());
    stream.replace(Below(stream.size()), Below(12), Bytes(12));
    ASSERT_TRUE(stream.starts_with(Join(DecodeInPieces(stream)))) << "round " << round;
  }
}

TEST_F(Protocol, ABadHeaderBreaksTheStreamForGood) {
  const std::string largest = Encode({Type::kStdout, 1, std::string(kMaxPayloadBytes, 'x')});
  Decoder sound;
  sound.Feed(largest);
  EXPECT_EQ(sound.Next().value().payload.size(), kMaxPayloadBytes);

  constexpr char kUnknownType = static_cast<char>(Type::kIdle) + 1;
  const std::pair<size_t, char> changes[] = {{0, 0}, {0, kUnknownType}, {0, -1}, {5, 1}, {8, -1}};
  for (const auto& [place, byte] : changes) {
    std::string header = largest.substr(0, 9);
    header[place] = byte;
    Decoder decoder;
    decoder.Feed(header);
    EXPECT_FALSE(decoder.Next());
    decoder.Feed(largest);
    EXPECT_FALSE(decoder.Next());
    EXPECT_TRUE(decoder.broken()) << place << " " << int{byte};
  }
}

TEST_F(Protocol, MessagesRoundTripAndNoPrefixIsOne) {
  for (int round = 0; round < 300; ++round) {
    const Start start = {
        .argv = {Bytes(20), Bytes(20)},
        .environment = {Bytes(20)},
        .folder = Bytes(20),
        .max_tasks = Below(UINT32_MAX),
        .kept = Below(2) == 0,
        .paced = Below(2) == 0,
        .terminal = Below(2) == 0 ? std::optional(TerminalSize{80, 24}) : std::nullopt,
        .has_results = Below(2) == 0,
        .port = static_cast<uint16_t>(Below(UINT16_MAX))};
    const std::string payload = start.Encode();
    ASSERT_EQ(Start::Decode(payload), start);
    ASSERT_FALSE(Start::Decode(payload.substr(0, Below(payload.size()))));

    const FileRequest file = {Bytes(20),
                              Bytes(20),
                              uint64_t{Below(9)} << 40,
                              Below(UINT32_MAX),
                              Below(2) == 0 ? std::optional(Below(512)) : std::nullopt,
                              Bytes(20)};
    ASSERT_EQ(FileRequest::Decode(file.Encode()), file);

    const Exited exited = {Below(256), Below(2) == 0, Below(2) == 0};
    ASSERT_EQ(Exited::Decode(exited.Encode()), exited);

    const Listing listing = {{"", Below(9), uint64_t{Below(9)} << 40},
                             {{Bytes(20), 1, 2, 3, Bytes(9)}}};
    ASSERT_EQ(Listing::Decode(listing.Encode()), listing);
  }
  EXPECT_FALSE(Listing::Decode(Pack({"", "1", "-1", "0", ""})));
  EXPECT_FALSE(Start::Decode(Start().Encode()));
  EXPECT_FALSE(Exited::Decode("abc"));
}

TEST_F(Protocol, UnpackAccountsForEveryByte) {
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    const std::string payload = Bytes(12);
    const auto fields = Unpack(payload);
    if (!fields || fields->empty()) continue;
    std::string packed;
    for (const std::string& field : *fields) packed += Pack({field});
    ASSERT_EQ(packed, payload);
    ++accepted;
  }
  EXPECT_GT(accepted, 20);
}

TEST_F(Protocol, NumbersAreDigitsOnly) {
  EXPECT_EQ(ParseNumber("4294967295"), UINT32_MAX);
  for (const char* text : {"", "-1", "+1", " 1", "1 ", "0x1", "4294967296"}) {
    EXPECT_FALSE(ParseNumber(text)) << text;
  }
}

}  // namespace
}  // namespace tollbox::executor::guest
