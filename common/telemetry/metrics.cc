#include "common/telemetry/metrics.h"

#include <absl/strings/str_cat.h>
#include <prometheus/exposer.h>
#include <prometheus/registry.h>

#include "common/telemetry/process_metrics.h"

namespace tollbox::telemetry {
namespace {

Histogram::BucketBoundaries SecondsOf(Buckets buckets) {
  Histogram::BucketBoundaries seconds = {.0005, .001, .0025, .005};
  if (buckets == Buckets::kCoarse) {
    seconds.insert(seconds.end(), {.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60});
    return seconds;
  }
  // Whole numbers are divided last, so that each bound is the double nearest to its decimal.
  for (const int scale : {1, 10, 100, 1000, 10'000}) {
    for (const int step : {100, 125, 150, 200, 250, 300, 350, 400, 500, 600, 800}) {
      seconds.push_back(step * scale / 1e4);
    }
  }
  return seconds;
}

}  // namespace

struct Registry::Impl {
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  std::shared_ptr<ProcessMetrics> process = std::make_shared<ProcessMetrics>();
  std::unique_ptr<prometheus::Exposer> exposer;
};

Registry::Registry() : impl_(std::make_unique<Impl>()) {}
Registry::~Registry() = default;

Counter& Registry::GetCounter(const std::string& name, const std::string& help,
                              const Labels& labels) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(*impl_->registry).Add(labels);
}

Gauge& Registry::GetGauge(const std::string& name, const std::string& help, const Labels& labels) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(*impl_->registry).Add(labels);
}

Histogram& Registry::GetHistogram(const std::string& name, const std::string& help,
                                  const Labels& labels, Buckets buckets) {
  auto& family = prometheus::BuildHistogram().Name(name).Help(help).Register(*impl_->registry);
  return family.Add(labels, SecondsOf(buckets));
}

absl::Status Registry::Serve(const std::string& address) {
  try {
    impl_->exposer = std::make_unique<prometheus::Exposer>(address, /*num_threads=*/2);
  } catch (const std::exception&) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on ", address, "; is it a free host:port?"));
  }
  impl_->exposer->RegisterCollectable(impl_->registry);
  impl_->exposer->RegisterCollectable(impl_->process);
  return absl::OkStatus();
}

}  // namespace tollbox::telemetry
