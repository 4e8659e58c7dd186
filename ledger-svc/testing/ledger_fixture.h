#pragma once

#include <future>
#include <memory>
#include <string>

#include "common/postgres/testing/test_database.h"
#include "common/testing/support.h"
#include "ledger-svc/grpc_service.h"
#include "ledger-svc/migrations.h"
#include "libs/tlog/checkpoint.h"
#include "libs/tlog/proof.h"

namespace tollbox::ledger {

// A paid job, with every field set.
v1::AppendJobRequest SampleJob(std::string_view job_id);
v1::AppendSettlementRequest SampleSettlement(std::string_view payment_id, std::string_view job_id);

// One process's worth of ledger.
struct Replica {
  Replica(const postgres::TestDatabase& schema, const tlog::SignerKey& key,
          Ledger::Options options);

  absl::StatusOr<v1::AppendJobResponse> Append(v1::AppendJobRequest job);
  // Returns once the append is queued or refused.
  std::future<absl::StatusOr<v1::AppendJobResponse>> StartAppend(v1::AppendJobRequest job);
  absl::StatusOr<v1::GetProofResponse> Prove(std::string_view proof_hash);

  telemetry::Registry registry;
  Metrics metrics{registry};
  std::unique_ptr<postgres::Database> database;
  std::unique_ptr<Ledger> ledger;
  GrpcService service;
};

// A fresh log on the real PostgreSQL, with a clock that the test moves.
class LedgerTest : public testing::Test {
 protected:
  Ledger::Options Options(BatchBounds bounds = {});
  absl::Status Execute(std::string_view sql);
  // The column called `answer` in the first row.
  std::string Select(std::string_view sql);
  // The latest checkpoint, and an entry's proof, each checked against `key_`.
  tlog::Checkpoint Checkpoint();
  absl::StatusOr<tlog::Inclusion> Verify(std::string_view proof_hash);

  absl::Time now_ = absl::FromUnixMillis(1'800'000'000'120);
  const tlog::SignerKey key_ = test::Must(tlog::SignerKey::Generate("example.com/log"));
  const postgres::TestDatabase database_{kMigrations};
  Replica replica_{database_, key_, Options()};
};

}  // namespace tollbox::ledger
