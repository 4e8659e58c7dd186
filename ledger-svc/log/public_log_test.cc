#include "ledger-svc/log/handover.h"
#include "ledger-svc/log/read_services.h"
#include "ledger-svc/testing/ledger_fixture.h"
#include "libs/tlog/key_chain.h"
#include "libs/tlog/merkle.h"

namespace tollbox::ledger {
namespace {

using test::FailsWith;
using test::Must;
using enum absl::StatusCode;

class PublicLogTest : public LedgerTest {
 protected:
  // Appends entries that are their own index, and notes the root at each size.
  void Grow(size_t count) {
    std::vector<Entry> entries(count);
    std::vector<const Entry*> pointers;
    for (Entry& entry : entries) {
      entry = {kJobKind, absl::StrCat(frontier_.size()), absl::StrCat(frontier_.size())};
      pointers.push_back(&entry);
      frontier_.Append(tlog::LeafHash(entry.text));
      roots_[frontier_.size()] = frontier_.Root();
    }
    Must(Must(database_->Transact([&](auto& sql) { return tree::Append(sql, pointers, key_); })));
  }

  absl::StatusOr<std::string> Tile(std::string_view path) {
    tiles::v1::GetTileRequest request;
    request.set_path(path);
    const auto tile = SyncWait(service_.GetTile(request));
    if (!tile.ok()) return tile.status();
    return tile->content();
  }

  absl::StatusOr<std::vector<std::string>> Consistency(uint64_t from, uint64_t to) {
    return Must(
        database_->Transact([&](auto& sql) { return tree::ProveConsistency(sql, from, to); }));
  }

  absl::Status Open(const LogKeys& keys) {
    return Ledger::Open(*database_, keys, replica_.metrics, Options()).status();
  }

  static LogKeys Rotation(const tlog::SignerKey& from, const tlog::SignerKey& to) {
    LogKeys keys(to);
    keys.previous = from.verifier();
    keys.cosigner = from;
    return keys;
  }

  // Whether someone who pinned that key can check the latest checkpoint.
  bool Convinces(const tlog::SignerKey& pinned) {
    tlog::KeyChain chain(pinned.verifier());
    for (const auto& [entry, proof] : Must(database_->Transact(handover::List))) {
      chain.Follow(entry, proof);
    }
    return chain.SignerOf(Must(SyncWait(replica_.ledger->LatestCheckpoint()))).ok();
  }

  const tlog::SignerKey next_ = Must(tlog::SignerKey::Generate(key_.verifier().name()));
  TileService service_{*replica_.database};
  tlog::Frontier frontier_;
  std::map<uint64_t, std::string> roots_;
};

TEST_F(PublicLogTest, ATileAppearsWithItsLastEntryAndNeverChanges) {
  Grow(255);
  const std::string partial = Must(Tile("0/000.p/255"));
  for (const char* path : {"0/000", "entries/000", "1/000.p/1", "0/001.p/1", "7/000.p/127"}) {
    EXPECT_THAT(Tile(path), FailsWith(kNotFound, "255 entries")) << path;
  }
  Grow(3);
  EXPECT_EQ(Must(Tile("0/000.p/255")), partial);
  EXPECT_EQ(Must(Tile("0/000")), partial + tlog::LeafHash("255"));
  EXPECT_EQ(Must(Tile("1/000.p/1")), roots_[256]);
  EXPECT_EQ(Must(Tile("entries/001.p/2")), std::string("\000\003256\000\003257", 10));
}

TEST_F(PublicLogTest, EverySizeIsConsistentWithEveryLaterOne) {
  Grow(18);
  for (uint64_t to = 1; to <= 18; ++to) {
    for (uint64_t from = 1; from <= to; ++from) {
      ASSERT_TRUE(
          tlog::VerifyConsistency(from, roots_[from], to, roots_[to], Must(Consistency(from, to))));
    }
  }
  EXPECT_THAT(Consistency(1, 19), FailsWith(kNotFound, "18 entries"));
  EXPECT_THAT(Consistency(1, UINT64_MAX), FailsWith(kNotFound, "18 entries"));
  EXPECT_THAT(Consistency(0, 1), FailsWith(kInvalidArgument, ""));
  EXPECT_THAT(Consistency(2, 1), FailsWith(kInvalidArgument, ""));
}

TEST_F(PublicLogTest, DamageIsNeverGivenToACache) {
  Grow(7);
  ASSERT_OK(Execute("DROP FUNCTION refuse_change CASCADE"));
  ASSERT_OK(Execute("UPDATE entries SET entry = 'x' WHERE index = 1"));
  EXPECT_THAT(Tile("entries/000.p/7"), FailsWith(kDataLoss, "does not lead"));
  ASSERT_OK(Execute("UPDATE entries SET leaf_hash = sha256('') WHERE index = 2"));
  EXPECT_THAT(Tile("0/000.p/3"), FailsWith(kDataLoss, "does not lead"));
  EXPECT_THAT(Consistency(3, 7), FailsWith(kDataLoss, "does not lead"));
  ASSERT_OK(Execute("DELETE FROM entries WHERE index = 0"));
  EXPECT_THAT(Tile("entries/000.p/1"), FailsWith(kDataLoss, "does not lead"));
}

TEST_F(PublicLogTest, AHandoverHappensOnceAndStopsAReplicaWithTheOldKey) {
  Grow(2);
  ASSERT_OK(Open(Rotation(key_, next_)));
  ASSERT_OK(Open(Rotation(key_, next_)));
  EXPECT_EQ(Checkpoint().size, 3);
  EXPECT_THAT(replica_.Append(SampleJob("late")), FailsWith(kFailedPrecondition, "is signed by"));

  Replica renewed(database_, next_, Options());
  ASSERT_OK(renewed.Append(SampleJob("new")));
  EXPECT_TRUE(Convinces(key_));
  EXPECT_TRUE(Convinces(next_));
  EXPECT_THAT(Execute("DELETE FROM handovers"), FailsWith(kInternal, "append-only"));
}

TEST_F(PublicLogTest, ALostKeyIsReplacedButVouchesForNothing) {
  Grow(1);
  LogKeys keys(next_);
  keys.previous = key_.verifier();
  ASSERT_OK(Open(keys));
  EXPECT_FALSE(Convinces(key_));
  const v1::GetProofResponse proof = Must(replica_.Prove(tlog::LeafHash("0")));
  EXPECT_OK(tlog::VerifyProof("0", proof.tlog_proof(), next_.verifier()));
}

TEST_F(PublicLogTest, RefusesAnotherOriginOrARetiredKey) {
  EXPECT_THAT(Open(Rotation(key_, Must(tlog::SignerKey::Generate("example.org/log")))),
              FailsWith(kFailedPrecondition, "--origin example.com/log"));
  ASSERT_OK(Open(Rotation(key_, next_)));
  EXPECT_THAT(Open(Rotation(next_, key_)), FailsWith(kFailedPrecondition, "was retired"));
}

TEST_F(PublicLogTest, ANewKeySignsNothingOverADamagedLog) {
  Grow(1);
  ASSERT_OK(Execute("DROP FUNCTION refuse_change CASCADE"));
  ASSERT_OK(Execute("UPDATE entries SET leaf_hash = sha256('')"));
  EXPECT_THAT(Open(Rotation(key_, next_)), FailsWith(kDataLoss, "does not lead"));
  EXPECT_EQ(Checkpoint().size, 1);
  ASSERT_OK(Execute("UPDATE head SET frontier = sha256('')"));
  EXPECT_THAT(Open(Rotation(key_, next_)), FailsWith(kDataLoss, "not the one that was signed"));
}

}  // namespace
}  // namespace tollbox::ledger
