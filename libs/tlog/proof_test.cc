#include "libs/tlog/proof.h"

#include <absl/strings/str_replace.h>

#include <random>

#include "common/testing/support.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/tlog/checkpoint.h"
#include "libs/tlog/digest.h"
#include "libs/tlog/merkle.h"

namespace tollbox::tlog {
namespace {

using test::FailsWith;
using test::Must;
using enum absl::StatusCode;

constexpr char kVerifierKey[] =
    "example.com/log+702f3c70+AepKbGPinFIKvvVQexMuxfmVR3auvr57kkIe6mkURtIs";
constexpr char kEntry[] = R"({"n":2})";
constexpr char kProof[] = R"(c2sp.org/tlog-proof@v1
index 2
O63IBTfwKeG7dygNyFIDzy7ZdI3I9XEjD8ulwybJEGg=

example.com/log
3
LP73YnWX4AtWSXV3Stco7yEHBnWfym1kE4xt/By/LNo=

— example.com/log cC88cBWDC8H6J0Qv2EW/yDJBw+oMvgarEqTUK0ybKMsmgv4EJUiR2brn5hrhzaqqhQo8PvaQI9ddzrNtYkHt1XElaQw=
)";

SignerKey Signer() { return Must(SignerKey::FromSeed("example.com/log", std::string(32, '\7'))); }
VerifierKey Verifier() { return Must(VerifierKey::Parse(kVerifierKey)); }

std::string ProofSignedBy(const SignerKey& key) {
  const std::string left = NodeHash(LeafHash(R"({"n":0})"), LeafHash(R"({"n":1})"));
  return FormatProof({2, {left}, SignCheckpoint(3, NodeHash(left, LeafHash(kEntry)), key)});
}

TEST(Proof, MatchesTheKnownAnswer) {
  EXPECT_EQ(Signer().verifier().ToString(), kVerifierKey);
  EXPECT_EQ(ProofSignedBy(Signer()), kProof);
  const Inclusion inclusion = Must(VerifyProof(kEntry, kProof, Verifier()));
  EXPECT_EQ(inclusion.index, 2);
  EXPECT_EQ(inclusion.checkpoint.size, 3);
}

TEST(Proof, RefusesAnotherEntry) {
  EXPECT_THAT(VerifyProof(R"({"n":1})", kProof, Verifier()),
              FailsWith(kUnauthenticated, "does not lead"));
}

TEST(Proof, RefusesASoundProofUnderACheckpointSignedByAnotherKey) {
  const SignerKey other = Must(SignerKey::Generate("example.com/log"));
  EXPECT_OK(VerifyProof(kEntry, ProofSignedBy(other), other.verifier()));
  EXPECT_THAT(VerifyProof(kEntry, ProofSignedBy(other), Verifier()),
              FailsWith(kUnauthenticated, "not signed by"));
}

TEST(Proof, SurvivesEditorsAndAnExtraLine) {
  const std::string proof = kProof;
  for (const std::string& saved : {"\xEF\xBB\xBF" + absl::StrReplaceAll(proof, {{"\n", "\r\n"}}),
                                   proof + "\n", proof.substr(0, proof.size() - 1),
                                   absl::StrReplaceAll(proof, {{"index", "extra aGk=\nindex"}})}) {
    EXPECT_OK(VerifyProof(kEntry, saved, Verifier()));
  }
}

TEST(Proof, RefusesAnyChangedByteOrCut) {
  std::mt19937 random(1);
  const std::string proof = kProof;
  for (size_t place = 0; place + 1 < proof.size(); ++place) {
    EXPECT_FALSE(VerifyProof(kEntry, proof.substr(0, place), Verifier()).ok()) << place;
    for (int round = 0; round < 4; ++round) {
      std::string changed = proof;
      changed[place] = static_cast<char>(changed[place] + 1 + (random() % 255));
      EXPECT_FALSE(VerifyProof(kEntry, changed, Verifier()).ok()) << changed;
    }
  }
}

TEST(Note, SkipsOtherKeysButNotABadSignatureOfItsOwn) {
  const auto signature_line = [](std::string_view text, const SignerKey& key) {
    return SignNote(text, key).substr(text.size() + 1);
  };
  std::string note = SignNote("hello\n", Signer());
  for (int i = 0; i < 16; ++i) note += signature_line("hello\n", Must(SignerKey::Generate("w")));
  EXPECT_EQ(Must(OpenNote(note, Verifier())), "hello\n");
  EXPECT_THAT(OpenNote(note + signature_line("bye\n", Signer()), Verifier()),
              FailsWith(kUnauthenticated, "does not match"));
}

TEST(Checkpoint, RefusesAnotherOriginAndLooseNumbers) {
  const auto open = [](std::string_view head) {
    const std::string root = absl::Base64Escape(LeafHash(""));
    return OpenCheckpoint(SignNote(absl::StrCat(head, root, "\nmore\n"), Signer()), Verifier());
  };
  EXPECT_EQ(Must(open("example.com/log\n1\n")).size, 1);
  EXPECT_THAT(open("example.org/log\n1\n"), FailsWith(kUnauthenticated, "example.org/log"));
  EXPECT_THAT(open("example.com/log\n01\n"), FailsWith(kInvalidArgument, "not a checkpoint"));
}

TEST(Keys, AreReadAsWrittenAndNotMistakenForEachOther) {
  const std::string secret = Signer().ToSecretString();
  EXPECT_EQ(secret,
            "PRIVATE+KEY+example.com/log+702f3c70+AQcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcH");
  EXPECT_EQ(Must(SignerKey::Parse(secret + "\r\n")).verifier().ToString(), kVerifierKey);
  EXPECT_THAT(SignerKey::Parse(kVerifierKey), FailsWith(kInvalidArgument, "PRIVATE+KEY"));
  EXPECT_THAT(VerifierKey::Parse(secret), FailsWith(kInvalidArgument, "private key"));
  EXPECT_THAT(SignerKey::Parse(absl::StrReplaceAll(secret, {{".com", ".org"}})),
              FailsWith(kInvalidArgument, "edited"));
  EXPECT_THAT(SignerKey::Generate("my log"), FailsWith(kInvalidArgument, "no space"));
  // The base64 of about half of all keys holds a "+".
  for (char seed = 0; seed < 20; ++seed) {
    const std::string text =
        Must(SignerKey::FromSeed("log", std::string(32, seed))).verifier().ToString();
    EXPECT_EQ(Must(VerifierKey::Parse(text)).ToString(), text);
  }
}

TEST(Digest, CoversTheSaltAndThenTheCanonicalRequest) {
  const json::Value request = Must(json::Parse(R"({"b": 1.0, "a": "x"})"));
  EXPECT_EQ(CanonicalRequest("exec", request), R"({"operation":"exec","request":{"a":"x","b":1}})");
  EXPECT_EQ(crypto::ToHex(SaltedDigest("he", "llo")),
            "0x2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824");
}

}  // namespace
}  // namespace tollbox::tlog
