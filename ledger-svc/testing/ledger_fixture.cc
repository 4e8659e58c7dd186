#include "ledger-svc/testing/ledger_fixture.h"

#include <absl/status/status_macros.h>

#include "libs/tlog/merkle.h"

namespace tollbox::ledger {

using test::Must;

v1::AppendJobRequest SampleJob(std::string_view job_id) {
  v1::AppendJobRequest job;
  job.set_job_id(job_id);
  job.set_request_id("request-1");
  job.set_request_json(R"({"command":"echo private"})");
  job.mutable_result()->set_salt(std::string(32, '\0'));
  job.mutable_result()->set_reply_json(R"({"stdout":"private\n"})");
  job.mutable_caller()->set_key_id("key_1");
  job.mutable_caller()->set_grant("team");
  job.mutable_caller()->set_payer("0xPayer");
  job.mutable_caller()->set_agent_id("agent-7");
  job.mutable_caller()->set_address("192.0.2.1");

  v1::Receipt& receipt = *job.mutable_receipt();
  receipt.set_operation("exec");
  receipt.mutable_decision()->set_policy_digest("sha256:aa");
  receipt.mutable_decision()->set_rule("tools.exec");
  receipt.set_exit_code(124);
  receipt.set_limit_exceeded(job::v1::LIMIT_WALL_TIME);
  receipt.mutable_isolation()->set_launcher("namespaces");
  receipt.mutable_isolation()->set_image_digest("sha256:bb");
  receipt.mutable_payment()->set_protocol("x402");
  receipt.mutable_payment()->set_amount(10000);
  (*receipt.mutable_payment()->mutable_details())["payer"] = "0xPayer";
  receipt.set_request_digest(std::string(32, '\x11'));
  receipt.set_reply_digest(std::string(32, '\x22'));
  return job;
}

v1::AppendSettlementRequest SampleSettlement(std::string_view payment_id, std::string_view job_id) {
  v1::AppendSettlementRequest settlement;
  settlement.set_payment_id(payment_id);
  settlement.add_job_ids(job_id);
  *settlement.mutable_payment() = SampleJob(job_id).receipt().payment();
  settlement.set_reference("0xfeed");
  return settlement;
}

Replica::Replica(const postgres::TestDatabase& schema, const tlog::SignerKey& key,
                 Ledger::Options options)
    : database(Must(schema.Reopen(kMigrations))),
      ledger(Must(Ledger::Open(*database, key, metrics, std::move(options)))),
      service(*ledger) {}

absl::StatusOr<v1::AppendJobResponse> Replica::Append(v1::AppendJobRequest job) {
  return StartAppend(std::move(job)).get();
}

std::future<absl::StatusOr<v1::AppendJobResponse>> Replica::StartAppend(v1::AppendJobRequest job) {
  auto promise = std::make_shared<std::promise<absl::StatusOr<v1::AppendJobResponse>>>();
  auto future = promise->get_future();
  Spawn(service.AppendJob(std::move(job)),
        [promise](auto response) { promise->set_value(std::move(response)); });
  return future;
}

absl::StatusOr<v1::GetProofResponse> Replica::Prove(std::string_view proof_hash) {
  v1::GetProofRequest request;
  request.set_proof_hash(proof_hash);
  return SyncWait(service.GetProof(request));
}

Ledger::Options LedgerTest::Options(BatchBounds bounds) {
  return {.bounds = bounds, .clock = [this] { return now_; }};
}

absl::Status LedgerTest::Execute(std::string_view sql) {
  return database_->Transact(
      [&](postgres::Transaction& transaction) { transaction.ExecuteScript(sql); });
}

std::string LedgerTest::Select(std::string_view sql) {
  return Must(database_->Transact([&](postgres::Transaction& transaction) {
    return transaction.QueryOne(sql).value().Text("answer");
  }));
}

tlog::Checkpoint LedgerTest::Checkpoint() {
  const std::string note = Must(SyncWait(replica_.service.GetCheckpoint({}))).checkpoint();
  return Must(tlog::OpenCheckpoint(note, key_.verifier()));
}

absl::StatusOr<tlog::Inclusion> LedgerTest::Verify(std::string_view proof_hash) {
  ABSL_ASSIGN_OR_RETURN(const v1::GetProofResponse proof, replica_.Prove(proof_hash));
  EXPECT_EQ(tlog::LeafHash(proof.receipt()), proof_hash);
  return tlog::VerifyProof(proof.receipt(), proof.tlog_proof(), key_.verifier());
}

}  // namespace tollbox::ledger
