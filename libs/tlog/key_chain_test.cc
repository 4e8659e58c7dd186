#include "libs/tlog/key_chain.h"

#include "common/testing/support.h"
#include "libs/json/json.h"
#include "libs/tlog/merkle.h"
#include "libs/tlog/proof.h"

namespace tollbox::tlog {
namespace {

using test::FailsWith;
using test::Must;
using enum absl::StatusCode;

SignerKey NewKey(std::string_view name = "example.com/log") {
  return Must(SignerKey::Generate(name));
}

// Offers the only entry of a log that `signer` signs.
void Offer(KeyChain& chain, const SignerKey& signer, const SignerKey& from, const SignerKey& to,
           std::string_view kind = kKeyKind) {
  const std::string entry =
      json::Canonical(json::Object{{"kind", kind},
                                   {"previousKey", from.verifier().ToString()},
                                   {"key", to.verifier().ToString()}});
  chain.Follow(entry, FormatProof({.checkpoint = SignCheckpoint(1, LeafHash(entry), signer)}));
}

absl::Status Trusts(const KeyChain& chain, const SignerKey& key, uint64_t size) {
  return chain.SignerOf(SignCheckpoint(size, LeafHash(""), key)).status();
}

TEST(KeyChain, FollowsHandoversForwardOnly) {
  const SignerKey first = NewKey(), second = NewKey(), third = NewKey();
  KeyChain from_first(first.verifier()), from_second(second.verifier());
  for (KeyChain* chain : {&from_first, &from_second}) {
    Offer(*chain, first, first, second);
    Offer(*chain, second, second, third);
    EXPECT_OK(Trusts(*chain, third, 9));
  }
  EXPECT_OK(Trusts(from_first, first, 1));
  EXPECT_THAT(Trusts(from_first, first, 2), FailsWith(kUnauthenticated, "retired at size 1"));
  EXPECT_THAT(Trusts(from_second, first, 1), FailsWith(kUnauthenticated, "not signed"));
}

TEST(KeyChain, SkipsAHandoverThatThePinnedKeyDidNotMake) {
  const SignerKey pinned = NewKey(), other = NewKey(), elsewhere = NewKey("example.org/log");
  KeyChain chain(pinned.verifier());
  Offer(chain, other, pinned, other);
  Offer(chain, pinned, NewKey(), other);
  Offer(chain, pinned, pinned, other, "job");
  Offer(chain, pinned, pinned, elsewhere);
  chain.Follow("", "");
  EXPECT_FALSE(Trusts(chain, other, 2).ok());
  EXPECT_FALSE(Trusts(chain, elsewhere, 2).ok());
  EXPECT_OK(Trusts(chain, pinned, 2));
}

}  // namespace
}  // namespace tollbox::tlog
