#pragma once

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <vector>

namespace tollbox::telemetry {

// The usual process_* metrics, read at each scrape. They leave out child processes.
class ProcessMetrics final : public prometheus::Collectable {
 public:
  ProcessMetrics();
  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  double start_time_;
};

}  // namespace tollbox::telemetry
