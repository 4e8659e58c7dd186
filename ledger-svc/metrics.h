#pragma once

#include "common/telemetry/metrics.h"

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

}  // namespace tollbox::ledger
