#include <thread>

#include "ledger-svc/testing/ledger_fixture.h"

namespace tollbox::ledger {
namespace {

using test::FailsWith;
using test::Must;
using Answer = absl::StatusOr<v1::AppendJobResponse>;

class GroupCommitTest : public LedgerTest {
 protected:
  // Sends `job_ids` while the writer, with a first job in hand, waits for the head's lock.
  std::vector<Answer> AppendDuringACommit(BatchBounds bounds,
                                          const std::vector<std::string>& job_ids) {
    Replica replica(database_, key_, Options(bounds));
    std::future<Answer> first;
    std::vector<std::future<Answer>> pending;
    EXPECT_OK(database_->Transact([&](postgres::Transaction& transaction) {
      transaction.Query("SELECT FROM head FOR UPDATE");
      first = replica.StartAppend(SampleJob("first"));
      while (replica.metrics.queued.Value() > 0) std::this_thread::yield();
      for (const std::string& id : job_ids) pending.push_back(replica.StartAppend(SampleJob(id)));
    }));
    EXPECT_OK(first.get());
    std::vector<Answer> answers;
    answers.reserve(pending.size());
    for (std::future<Answer>& answer : pending) answers.push_back(answer.get());
    return answers;
  }

  // How many entries each transaction wrote.
  std::string GroupSizes() {
    return Select(
        "SELECT string_agg(size::text, ' ' ORDER BY start) AS answer FROM"
        " (SELECT count(*) AS size, min(index) AS start FROM entries GROUP BY xmin::text) groups");
  }
};

TEST_F(GroupCommitTest, AppendsThatWaitShareACommitUpToItsBound) {
  for (const Answer& answer : AppendDuringACommit({.batch_items = 3}, {"a", "b", "c", "d", "e"})) {
    EXPECT_OK(Verify(Must(answer).job().proof_hash()));
  }
  EXPECT_EQ(GroupSizes(), "1 3 2");
}

TEST_F(GroupCommitTest, ARepeatWithinAGroupGetsTheFirstsEntry) {
  const std::vector<Answer> answers = AppendDuringACommit({}, {"a", "b", "a"});
  EXPECT_FALSE(Must(answers[0]).repeated());
  EXPECT_TRUE(Must(answers[2]).repeated());
  EXPECT_EQ(answers[2]->job().proof_hash(), answers[0]->job().proof_hash());
  EXPECT_EQ(GroupSizes(), "1 2");
}

TEST_F(GroupCommitTest, AFullQueueRefusesAndWritesNothing) {
  const std::vector<Answer> answers = AppendDuringACommit({.queued_items = 2}, {"a", "b", "c"});
  EXPECT_THAT(answers[2], FailsWith(absl::StatusCode::kResourceExhausted, "queue is full"));
  EXPECT_EQ(GroupSizes(), "1 2");
}

TEST_F(GroupCommitTest, BytesBoundTheQueueAndTheGroupToo) {
  const size_t bytes = SampleJob("a").ByteSizeLong();
  const std::vector<Answer> answers =
      AppendDuringACommit({.queued_bytes = 2 * bytes, .batch_bytes = 1}, {"a", "b", "c"});
  EXPECT_THAT(answers[2], FailsWith(absl::StatusCode::kResourceExhausted, "queue is full"));
  EXPECT_EQ(GroupSizes(), "1 1 1");
}

}  // namespace
}  // namespace tollbox::ledger
