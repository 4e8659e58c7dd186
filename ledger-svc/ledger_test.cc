#include "ledger-svc/testing/ledger_fixture.h"

namespace tollbox::ledger {
namespace {

using test::FailsWith;
using test::Must;
using testing::HasSubstr;
using enum absl::StatusCode;

TEST_F(LedgerTest, AJobsEntryHoldsItsReceiptAndNothingPrivate) {
  const v1::AppendJobResponse response = Must(replica_.Append(SampleJob("job-1")));
  EXPECT_FALSE(response.repeated());
  EXPECT_EQ(response.job().result().reply_json(), R"({"stdout":"private\n"})");
  EXPECT_EQ(
      Must(replica_.Prove(response.job().proof_hash())).receipt(),
      absl::StrCat(R"({"decision":{"policy":"sha256:aa","rule":"tools.exec","verdict":"allow"},)",
                   R"("dryRun":false,"image":"sha256:bb","jobId":"job-1","kind":"job",)",
                   R"("launcher":"namespaces","network":false,"operation":"exec",)",
                   R"("outcome":{"exitCode":124,"limitExceeded":"wall_time"},)",
                   R"("payment":{"amount":"10000","payer":"0xPayer","protocol":"x402"},)",
                   R"("replyDigest":"0x)", std::string(64, '2'), R"(","requestDigest":"0x)",
                   std::string(64, '1'), R"(","time":"2027-01-15T08:00:00.120Z","v":1})"));
  EXPECT_OK(Verify(response.job().proof_hash()));
}

TEST_F(LedgerTest, WhatAJobLacksIsNull) {
  v1::AppendJobRequest job = SampleJob("job-1");
  job.mutable_receipt()->clear_decision();
  job.mutable_receipt()->clear_limit_exceeded();
  job.mutable_receipt()->mutable_isolation()->clear_image_digest();
  EXPECT_THAT(Must(replica_.Prove(Must(replica_.Append(job)).job().proof_hash())).receipt(),
              AllOf(HasSubstr(R"("policy":null,"rule":null)"), HasSubstr(R"("image":null)"),
                    HasSubstr(R"("limitExceeded":null)")));
}

TEST_F(LedgerTest, AReceiptSaysIfItsSessionHadAPort) {
  v1::AppendJobRequest job = SampleJob("job-1");
  job.mutable_receipt()->mutable_isolation()->set_ports(true);
  EXPECT_THAT(Must(replica_.Prove(Must(replica_.Append(job)).job().proof_hash())).receipt(),
              HasSubstr(R"("ports":true)"));
}

TEST_F(LedgerTest, ACommandsInputIsLoggedOnceBesideItsJob) {
  ASSERT_OK(replica_.Append(SampleJob("job-1")));
  v1::AppendInputRequest input;
  input.set_job_id("job-1");
  input.set_exit_code(130);
  const auto append = [&] { return SyncWait(replica_.service.AppendInput(input)); };
  EXPECT_THAT(append(), FailsWith(absl::StatusCode::kInvalidArgument, "input_digest"));

  input.set_input_digest(std::string(32, '\x33'));
  const std::string hash = Must(append()).proof_hash();
  now_ += absl::Seconds(1);
  EXPECT_EQ(Must(append()).proof_hash(), hash);
  EXPECT_EQ(Must(replica_.Prove(hash)).receipt(),
            absl::StrCat(R"({"exitCode":130,"inputDigest":"0x)", std::string(64, '3'),
                         R"(","jobId":"job-1","kind":"input",)",
                         R"("time":"2027-01-15T08:00:00.120Z","v":1})"));
  EXPECT_EQ(Checkpoint().size, 2);
}

TEST_F(LedgerTest, ASecondAppendReturnsTheFirst) {
  const v1::AppendJobResponse first = Must(replica_.Append(SampleJob("job-1")));
  v1::AppendJobRequest again = SampleJob("job-1");
  again.mutable_receipt()->set_exit_code(0);
  again.mutable_result()->set_salt(std::string(32, 'x'));
  again.mutable_result()->set_reply_json("{}");

  const v1::AppendJobResponse second = Must(Replica(database_, key_, Options()).Append(again));
  EXPECT_TRUE(second.repeated());
  EXPECT_EQ(second.job().SerializeAsString(), first.job().SerializeAsString());
  EXPECT_EQ(Checkpoint().size, 1);
}

TEST_F(LedgerTest, ASettlementIsLoggedOnceAndMayPrecedeItsJob) {
  const auto settle = [&] {
    return Must(SyncWait(replica_.service.AppendSettlement(SampleSettlement("same-id", "same-id"))))
        .proof_hash();
  };
  const std::string hash = settle();
  now_ += absl::Seconds(1);
  EXPECT_EQ(settle(), hash);
  EXPECT_EQ(Must(replica_.Prove(hash)).receipt(),
            R"({"jobIds":["same-id"],"kind":"settlement",)"
            R"("payment":{"amount":"10000","payer":"0xPayer","protocol":"x402"},)"
            R"("reference":"0xfeed","time":"2027-01-15T08:00:00.120Z","v":1})");

  EXPECT_THAT(SyncWait(replica_.ledger->GetJob("same-id")), FailsWith(kNotFound, "no receipt"));
  EXPECT_FALSE(Must(replica_.Append(SampleJob("same-id"))).repeated());
  EXPECT_EQ(Checkpoint().size, 2);
}

TEST_F(LedgerTest, TheIndexLeadsFromAReferenceToTheCaller) {
  ASSERT_OK(replica_.Append(SampleJob("job-1")));
  v1::AppendSettlementRequest settlement = SampleSettlement("payment-1", "job-1");
  settlement.add_job_ids("job-1");
  ASSERT_OK(SyncWait(replica_.service.AppendSettlement(settlement)));
  EXPECT_EQ(Select("SELECT jobs::text AS answer FROM jobs JOIN settled_jobs USING (job_id)"
                   " JOIN settlements USING (payment_id) WHERE reference = '0xfeed'"),
            R"((job-1,0,"2027-01-15 08:00:00.12+00",request-1,exec,f,124,wall_time,x402,10000,)"
            R"(key_1,team,0xPayer,agent-7,192.0.2.1,,0,0,0))");
}

TEST_F(LedgerTest, AnyLabelIsStoredAsText) {
  v1::AppendJobRequest job = SampleJob(R"(a"b\c,{'})");
  std::string label("'\"\\\0", 4);
  for (int i = 0; i < 5000; ++i) label += "€";
  job.mutable_caller()->set_agent_id("x" + label);
  ASSERT_OK(replica_.Append(job));
  EXPECT_THAT(Select("SELECT agent_id AS answer FROM jobs"),
              AllOf(testing::StartsWith("x'\"\\\uFFFD€"), testing::EndsWith("€")));
  EXPECT_TRUE(Must(SyncWait(replica_.ledger->GetJob(job.job_id()))).has_result());
}

TEST_F(LedgerTest, AResultOfAnySizeComesBackWhole) {
  for (const size_t size : {0, 10'000, 3'000'000}) {
    v1::AppendJobRequest job = SampleJob(absl::StrCat(size));
    job.mutable_result()->set_reply_json(absl::StrCat(R"(["\\é)", std::string(size, 'x'), "\"]"));
    ASSERT_OK(replica_.Append(job));
    EXPECT_TRUE(
        Must(SyncWait(replica_.ledger->GetJob(job.job_id()))).result().SerializeAsString() ==
        job.result().SerializeAsString())
        << size;
  }
}

TEST_F(LedgerTest, ResultsAndRequestsExpireAndReceiptsStay) {
  const std::string hash = Must(replica_.Append(SampleJob("old"))).job().proof_hash();
  now_ += absl::Hours(24) - absl::Milliseconds(1);
  ASSERT_OK(replica_.Append(SampleJob("new")));
  replica_.ledger->Sweep();
  EXPECT_TRUE(Must(SyncWait(replica_.ledger->GetJob("old"))).has_result());

  now_ += absl::Milliseconds(1);
  EXPECT_FALSE(Must(SyncWait(replica_.ledger->GetJob("old"))).has_result());
  replica_.ledger->Sweep();
  const v1::AppendJobResponse again = Must(replica_.Append(SampleJob("old")));
  EXPECT_EQ(again.job().proof_hash(), hash);
  EXPECT_FALSE(again.job().has_result());
  EXPECT_EQ(Select("SELECT string_agg(job_id || encode(request, 'escape'), ',') AS answer"
                   " FROM results"),
            R"(new{"command":"echo private"})");
  EXPECT_OK(Verify(hash));
}

TEST_F(LedgerTest, AMalformedAppendIsRefusedByName) {
  const auto append = [&](auto damage) {
    v1::AppendJobRequest job = SampleJob("job-1");
    damage(job, *job.mutable_receipt()->mutable_payment()->mutable_details());
    return replica_.Append(job);
  };
  EXPECT_THAT(append([](auto& job, auto&) { job.set_job_id(std::string("a\0b", 3)); }),
              FailsWith(kInvalidArgument, "job_id must"));
  EXPECT_THAT(append([](auto& job, auto&) { job.mutable_receipt()->set_reply_digest("0x12"); }),
              FailsWith(kInvalidArgument, "32 raw bytes"));
  EXPECT_THAT(append([](auto&, auto& details) { details["amount"] = "0"; }),
              FailsWith(kInvalidArgument, "must not hold amount"));
  EXPECT_THAT(append([](auto&, auto& details) { details["note"] = std::string(65535, 'x'); }),
              FailsWith(kInvalidArgument, "the most is 65535"));
  EXPECT_EQ(Checkpoint().size, 0);
}

TEST_F(LedgerTest, AFailedCommitLeavesNoEntryAndNoCheckpoint) {
  ASSERT_OK(
      Execute("CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON results INITIALLY DEFERRED"
              " FOR EACH ROW EXECUTE FUNCTION refuse_change()"));
  EXPECT_FALSE(replica_.Append(SampleJob("lost")).ok());
  EXPECT_EQ(Checkpoint().size, 0);
  EXPECT_THAT(SyncWait(replica_.ledger->GetJob("lost")), FailsWith(kNotFound, ""));
  EXPECT_EQ(replica_.metrics.appends[AppendResult::kFailed].Value(), 1);

  ASSERT_OK(Execute("DROP TRIGGER fail ON results"));
  const std::string hash = Must(replica_.Append(SampleJob("kept"))).job().proof_hash();
  EXPECT_EQ(Checkpoint().root, hash);
}

}  // namespace
}  // namespace tollbox::ledger
