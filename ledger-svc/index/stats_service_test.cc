#include "common/rpc/time.h"
#include "ledger-svc/index/read_services.h"
#include "ledger-svc/testing/ledger_fixture.h"

namespace tollbox::ledger {
namespace {

using test::Must;

class StatsTest : public LedgerTest {
 protected:
  void AppendTaking(const char* id, int milliseconds) {
    v1::AppendJobRequest job = SampleJob(id);
    *job.mutable_elapsed() = rpc::ToProto(absl::Milliseconds(milliseconds));
    ASSERT_OK(replica_.Append(job));
  }

  discovery::v1::GetStatsResponse Stats() { return Must(SyncWait(service_.GetStats({}))); }

  StatsService service_{*database_};
};

TEST_F(StatsTest, AnEmptyLogHasAKeyAndNoLatency) {
  EXPECT_EQ(Stats().executions(), 0);
  EXPECT_FALSE(Stats().has_mean_latency());
  EXPECT_EQ(Stats().log_key(), key_.verifier().ToString());
}

TEST_F(StatsTest, CountsEachJobOnceAndNothingElse) {
  AppendTaking("a", 10);
  EXPECT_EQ(Stats().executions(), 1);
  AppendTaking("a", 10);
  ASSERT_OK(SyncWait(replica_.ledger->AppendSettlement(SampleSettlement("p", "a"))));
  AppendTaking("b", 20);
  AppendTaking("c", 90);

  const discovery::v1::GetStatsResponse stats = Stats();
  EXPECT_EQ(stats.executions(), 3);
  EXPECT_EQ(stats.log_size(), 4);
  EXPECT_EQ(rpc::FromProto(stats.mean_latency()), absl::Milliseconds(40));
  EXPECT_EQ(rpc::FromProto(stats.median_latency()), absl::Milliseconds(20));
  EXPECT_EQ(Stats().executions(), 3);
}

}  // namespace
}  // namespace tollbox::ledger
