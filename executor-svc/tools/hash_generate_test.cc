#include "executor-svc/tools/testing/calls.h"

namespace tollbox::executor::tools {
namespace {

TEST(HashGenerate, KnowsEachAlgorithm) {
  const std::pair<const char*, const char*> digests_of_abc[] = {
      {"sha256", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"},
      {"sha1", "a9993e364706816aba3e25717850c26c9cd0d89d"},
      {"sha224", "23097d223405d8228642a477bda255b32aadbce4bda0b3f7e36c9da7"},
      {"sha384",
       "cb00753f45a35e8bb5a03d699ac65007272c32ab0eded1631a8b605a43ff5bed"
       "8086072ba1e7cc2358baeca134c825a7"},
      {"sha512",
       "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a"
       "2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f"},
      {"sha3-256", "3a985da74fe225b2045c172d6bd390bd855f086e3e9d525b46bfe24511431532"},
      {"sha3-512",
       "b751850b1a57168a5693cd924b6b096e08f621827444f70d884f5d0240d2712e"
       "10e116e9192af3c91a7ec57647e3934057340b4cf408d5a56592f8274eec53f0"},
      {"blake2b512",
       "ba80a53f981c4d0d6a2797b69f12f6e94c212f14685ac4b74b12bb6fdbffa2d1"
       "7d87c5392aab792dc252d5de4533cc9518d38aa8dbf1925ab92386edd4009923"},
      {"md5", "900150983cd24fb0d6963f7d28e17f72"},
      {"keccak256", "4e03657aea45a94fc7d47ba826c8d667c0d1e6e33a64a036ec44f58fa12d6c45"},
  };
  for (const auto& [algorithm, digest] : digests_of_abc) {
    const std::string arguments = absl::StrCat(R"({"input":"abc","algorithm":")", algorithm, "\"}");
    EXPECT_EQ(Answer("hash_generate", arguments), digest);
  }
}

TEST(HashGenerate, DefaultsToSha256OfTheUtf8Bytes) {
  EXPECT_EQ(Answer("hash_generate", R"({"input":"\u00e9\u0000!","algorithm":null})"),
            "5a3788f662ee05762de01022823f878aff76abe185b0fcf3ade116e5537c7ecb");
}

}  // namespace
}  // namespace tollbox::executor::tools
