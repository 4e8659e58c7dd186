#pragma once

#include <absl/status/status.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>

#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace tollbox::telemetry {

using Counter = prometheus::Counter;
using Gauge = prometheus::Gauge;
using Histogram = prometheus::Histogram;
// Values come from enums and fixed lists, never from a caller's text.
using Labels = std::map<std::string, std::string>;

// How finely a histogram of durations in seconds is cut. A quantile is a guess within one bucket.
enum class Buckets {
  // 16 buckets, up to a minute.
  kCoarse,
  // 59 buckets, up to 800 seconds. From 10 ms on, each ends at most a third above its start.
  kFine,
};

// A process's metrics. Asking twice for a name and labels gives the same one. Thread-safe.
//
// Ask for every counter when the process starts. Prometheus sees no increase in a series that
// first appears above zero, so graphs and alerts would miss its first burst.
class Registry {
 public:
  Registry();
  ~Registry();

  Counter& GetCounter(const std::string& name, const std::string& help, const Labels& labels = {});
  Gauge& GetGauge(const std::string& name, const std::string& help, const Labels& labels = {});
  Histogram& GetHistogram(const std::string& name, const std::string& help,
                          const Labels& labels = {}, Buckets buckets = Buckets::kCoarse);

  // Serves /metrics on host:port for as long as this object lives.
  absl::Status Serve(const std::string& address);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// One counter for each value of an enum.
template <typename Enum>
class CounterBy {
 public:
  // `values` are the label's values, in the enum's order.
  CounterBy(Registry& registry, const std::string& name, const std::string& help,
            const std::string& label, std::initializer_list<const char*> values) {
    for (const char* value : values) {
      counters_.push_back(&registry.GetCounter(name, help, {{label, value}}));
    }
  }

  Counter& operator[](Enum value) const { return *counters_[static_cast<size_t>(value)]; }

 private:
  std::vector<Counter*> counters_;
};

}  // namespace tollbox::telemetry
