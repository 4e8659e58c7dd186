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

// A process's metrics. Asking twice for a name and labels gives the same one. Thread-safe.
class Registry {
 public:
  Registry();
  ~Registry();

  Counter& GetCounter(const std::string& name, const std::string& help, const Labels& labels = {});
  Gauge& GetGauge(const std::string& name, const std::string& help, const Labels& labels = {});
  // Its buckets suit durations in seconds, from half a millisecond to a minute.
  Histogram& GetHistogram(const std::string& name, const std::string& help,
                          const Labels& labels = {});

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
