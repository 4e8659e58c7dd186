#include <absl/synchronization/mutex.h>

#include <random>
#include <set>
#include <thread>

#include "ledger-svc/testing/ledger_fixture.h"
#include "libs/crypto/crypto.h"

namespace tollbox::ledger {
namespace {

using test::FailsWith;
using test::Must;
using enum absl::StatusCode;
using TreeTest = LedgerTest;

std::string AppendJob(Replica& replica, uint64_t number) {
  return Must(replica.Append(SampleJob(absl::StrCat("job-", number)))).job().proof_hash();
}

TEST_F(TreeTest, TheEmptyLogHasACheckpointAndNoProof) {
  EXPECT_EQ(Checkpoint().size, 0);
  EXPECT_EQ(Checkpoint().root, crypto::Sha256({}));
  EXPECT_THAT(replica_.Prove(std::string(32, 'x')), FailsWith(kNotFound, "no entry"));
}

TEST_F(TreeTest, EveryEntryIsProvenAtEverySize) {
  std::vector<std::string> hashes;
  while (hashes.size() < 18) {
    hashes.push_back(AppendJob(replica_, hashes.size()));
    for (size_t index = 0; index < hashes.size(); ++index) {
      const tlog::Inclusion inclusion = Must(Verify(hashes[index]));
      ASSERT_EQ(inclusion.index, index);
      ASSERT_EQ(inclusion.checkpoint.size, hashes.size());
    }
  }
}

TEST_F(TreeTest, AProofReadWhileReplicasAppendVerifiesAndTheyMakeOneLog) {
  constexpr uint64_t kJobs = 60;
  Replica other(database_, key_, Options());
  absl::Mutex mutex;
  std::map<uint64_t, std::set<std::string>> hashes_by_job, roots_by_size;
  const auto race = [&](int seed) {
    std::vector<uint64_t> jobs(kJobs);
    std::ranges::iota(jobs, 0);
    std::ranges::shuffle(jobs, std::mt19937(seed));
    for (const uint64_t job : jobs) {
      const std::string hash = AppendJob(seed % 2 == 0 ? replica_ : other, job);
      const absl::StatusOr<tlog::Inclusion> inclusion = Verify(hash);
      ASSERT_OK(inclusion);
      const absl::MutexLock lock(mutex);
      hashes_by_job[job].insert(hash);
      roots_by_size[inclusion->checkpoint.size].insert(inclusion->checkpoint.root);
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int seed = 0; seed < 6; ++seed) threads.emplace_back(race, seed);
  threads.clear();

  EXPECT_EQ(Checkpoint().size, kJobs);
  const auto one_each = testing::Each(testing::Pair(testing::_, testing::SizeIs(1)));
  EXPECT_THAT(hashes_by_job, one_each);
  EXPECT_THAT(roots_by_size, one_each);
  for (const auto& [job, hashes] : hashes_by_job) EXPECT_OK(Verify(*hashes.begin()));
}

TEST_F(TreeTest, NoPlanScansTheLogEvenWhileItIsShort) {
  const std::string hash = AppendJob(replica_, 0);
  ASSERT_OK(Execute("ANALYZE entries"));
  const auto scans_by = [&](auto step) {
    return Must(database_->Transact([&](postgres::Transaction& transaction) {
      constexpr char kScans[] = "SELECT pg_stat_get_xact_numscans('entries'::regclass) AS scans";
      const int64_t before = transaction.QueryOne(kScans)->Integer("scans");
      EXPECT_TRUE(step(transaction));
      return transaction.QueryOne(kScans)->Integer("scans") - before;
    }));
  };
  const Entry entry{kJobKind, "job-1", "{}"};
  const Entry* const entries[] = {&entry};
  EXPECT_EQ(scans_by([&](auto& within) { return tree::Append(within, entries, key_).ok(); }), 0);
  EXPECT_EQ(scans_by([&](auto& within) { return tree::Prove(within, hash).ok(); }), 0);
  EXPECT_EQ(scans_by([](auto& within) { return tree::FindEntry(within, kJobKind, "job-0"); }), 0);
}

TEST_F(TreeTest, ASoundProofSignedByAnotherKeyIsRefused) {
  const tlog::SignerKey other_key = Must(tlog::SignerKey::Generate(key_.verifier().name()));
  const postgres::TestDatabase other_database(kMigrations);
  Replica other(other_database, other_key, Options());
  const v1::GetProofResponse proof = Must(other.Prove(AppendJob(other, 0)));
  EXPECT_OK(tlog::VerifyProof(proof.receipt(), proof.tlog_proof(), other_key.verifier()));
  EXPECT_THAT(tlog::VerifyProof(proof.receipt(), proof.tlog_proof(), key_.verifier()),
              FailsWith(kUnauthenticated, "not signed by"));
}

TEST_F(TreeTest, RefusesToOpenWithAnotherKey) {
  const tlog::SignerKey other_key = Must(tlog::SignerKey::Generate(key_.verifier().name()));
  EXPECT_THAT(Ledger::Open(*database_, other_key, replica_.metrics, Options()),
              FailsWith(kFailedPrecondition, key_.verifier().ToString()));
  EXPECT_EQ(Checkpoint().size, 0);
}

TEST_F(TreeTest, TheDatabaseRefusesToChangeTheLog) {
  const std::string hash = AppendJob(replica_, 0);
  for (const char* sql : {"UPDATE entries SET entry = ''", "DELETE FROM entries",
                          "TRUNCATE entries", "DELETE FROM head", "TRUNCATE head",
                          "UPDATE head SET size = 0", "UPDATE head SET frontier = sha256('')"}) {
    EXPECT_THAT(Execute(sql), FailsWith(kInternal, "append-only")) << sql;
  }
  EXPECT_OK(Verify(hash));
}

TEST_F(TreeTest, DamageIsReportedAndNeverServedOrSigned) {
  const std::string first = AppendJob(replica_, 0);
  const std::string second = AppendJob(replica_, 1);
  const auto reopen = [&] { return Ledger::Open(*database_, key_, replica_.metrics, Options()); };
  ASSERT_OK(Execute("DROP FUNCTION refuse_change CASCADE"));

  ASSERT_OK(Execute("UPDATE entries SET entry = '{}' WHERE index = 1"));
  EXPECT_THAT(replica_.Prove(second), FailsWith(kDataLoss, "entry 1 does not lead"));
  ASSERT_OK(Execute("DELETE FROM entries WHERE index = 1"));
  EXPECT_THAT(replica_.Prove(first), FailsWith(kDataLoss, "entry 0 does not lead"));
  EXPECT_THAT(reopen(), FailsWith(kDataLoss, "2 entries were signed, but it ends after 1"));
  ASSERT_OK(Execute("UPDATE head SET size = 1"));
  EXPECT_THAT(reopen(), FailsWith(kDataLoss, "not the one that was signed"));
  ASSERT_OK(Execute("DELETE FROM head"));
  EXPECT_THAT(reopen(), FailsWith(kDataLoss, "no head"));
}

}  // namespace
}  // namespace tollbox::ledger
