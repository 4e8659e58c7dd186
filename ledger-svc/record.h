#pragma once

#include <absl/time/time.h>

#include <cstdint>

#include "ledger-svc/log/entry.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::ledger {

// One append: the public entry, and the request whose private parts are stored with it.
struct Record {
  Entry entry;
  absl::Time time;
  // The one that fits the entry's kind is set. It is borrowed from the call that waits.
  const v1::AppendJobRequest* job = nullptr;
  const v1::AppendSettlementRequest* settlement = nullptr;
  const v1::AppendEventRequest* event = nullptr;
  // What the request weighs against the queue's bounds.
  size_t bytes = 0;
};

// A record that was new, with its place in the log.
struct Written {
  const Record* record;
  int64_t index;
};

}  // namespace tollbox::ledger
