#pragma once

#include <absl/status/statusor.h>
#include <absl/time/clock.h>
#include <absl/time/time.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "common/async/batcher.h"
#include "common/async/task.h"
#include "common/postgres/database.h"
#include "common/telemetry/metrics.h"
#include "ledger-svc/log/entry.h"
#include "ledger-svc/log/fork_guard.h"
#include "ledger-svc/log/readers.h"
#include "ledger-svc/log/tree.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::ledger {

enum class AppendResult { kWritten, kRepeated, kOverloaded, kFailed };

struct Metrics {
  explicit Metrics(telemetry::Registry& registry)
      : appends(registry, "tollbox_ledger_appends_total", "Appends, by what became of them.",
                "result", {"written", "repeated", "overloaded", "failed"}),
        commit_seconds(registry.GetHistogram("tollbox_ledger_commit_seconds",
                                             "Time taken to commit a group of appends.")),
        queued(registry.GetGauge("tollbox_ledger_queued_appends",
                                 "Appends that wait for the next commit.")),
        tree_size(registry.GetGauge("tollbox_ledger_tree_size", "Entries in the log.")),
        rolled_back(registry.GetGauge("tollbox_ledger_rolled_back",
                                      "1 while the database lacks entries that were signed.")),
        expired_results(registry.GetCounter("tollbox_ledger_expired_results_total",
                                            "Results deleted because their time was up.")) {}

  telemetry::CounterBy<AppendResult> appends;
  telemetry::Histogram& commit_seconds;
  telemetry::Gauge& queued;
  telemetry::Gauge& tree_size;
  telemetry::Gauge& rolled_back;
  telemetry::Counter& expired_results;
};

// The append-only log, with the private results and index beside it. Safe to call from any thread,
// and any number of replicas may share a database.
class Ledger {
 public:
  struct Options {
    absl::Duration result_ttl = absl::Hours(24);
    // How long the index keeps a job or a refusal whose caller had no key and paid nothing.
    absl::Duration anonymous_ttl = absl::Hours(72);
    BatchBounds bounds;
    std::function<absl::Time()> clock = absl::Now;
    ForkGuard::Options fork_guard;
  };

  // Takes the log over if the previous key signs it.
  // FailedPrecondition: the database holds a log that another key signs, or that may have been
  // rolled back.
  static absl::StatusOr<std::unique_ptr<Ledger>> Open(postgres::Database& database,
                                                      const LogKeys& keys, Metrics& metrics,
                                                      Options options);

  // These complete once the entry, its private parts and a checkpoint that covers it are on disk.
  // Repeating an id writes nothing, and gives the first entry's leaf.
  // ResourceExhausted: the queue is full, and nothing was written.
  // Unavailable: the commit's fate is unknown, so ask again with the same id.
  Task<absl::StatusOr<tree::Leaf>> AppendJob(const v1::AppendJobRequest& job);
  Task<absl::StatusOr<tree::Leaf>> AppendSettlement(const v1::AppendSettlementRequest& settlement);
  Task<absl::StatusOr<tree::Leaf>> AppendEvent(const v1::AppendEventRequest& event);
  Task<absl::StatusOr<tree::Leaf>> AppendRefund(const v1::AppendRefundRequest& refund);
  Task<absl::StatusOr<tree::Leaf>> AppendInput(const v1::AppendInputRequest& input);

  // NotFound: the job has no receipt.
  Task<absl::StatusOr<v1::StoredJob>> GetJob(std::string_view job_id);
  // NotFound: no entry has that hash.
  Task<absl::StatusOr<tree::ProvenEntry>> Prove(std::string_view leaf_hash);
  Task<absl::StatusOr<std::string>> LatestCheckpoint();

  // Deletes a bounded number of expired results and rows of the index, and says when to call again.
  // It blocks.
  absl::Duration Sweep();
  // Call it every second or so. It blocks. DataLoss: the log was rolled back, so appends fail.
  absl::Status CheckHealth();

 private:
  Ledger(postgres::Database& database, LogKeys keys, Metrics& metrics, Options options);

  Task<absl::StatusOr<tree::Leaf>> Append(Record record);
  absl::StatusOr<std::vector<tree::Leaf>> Commit(std::span<const Record* const> records);
  absl::StatusOr<tree::Growth> Write(postgres::Transaction& transaction,
                                     std::span<const Record* const> records) const;

  postgres::Database& database_;
  const LogKeys keys_;
  Metrics& metrics_;
  const Options options_;
  ForkGuard fork_guard_;
  Readers readers_;
  Batcher<const Record*, tree::Leaf> appends_;
};

}  // namespace tollbox::ledger
