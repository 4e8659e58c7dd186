#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "libs/json/value.h"
#include "libs/tlog/keys.h"
#include "tollbox/ledger/v1/ledger.pb.h"

// The log's public formats, which docs/receipts.md describes. A field may be added; none may
// change.
namespace tollbox::ledger {

inline constexpr std::string_view kJobKind = "job";
inline constexpr std::string_view kSettlementKind = "settlement";
inline constexpr std::string_view kRefundKind = "refund";
inline constexpr std::string_view kInputKind = "input";

// What a C2SP entry bundle can hold.
inline constexpr size_t kMaxEntryBytes = 65535;

struct Entry {
  std::string_view kind;
  // The log holds one entry for each kind and subject.
  std::string subject;
  // Canonical JSON.
  std::string text;
};

// InvalidArgument: a field is missing or malformed, or the entry is too long.
absl::StatusOr<Entry> JobEntry(const v1::AppendJobRequest& request, absl::Time time);
absl::StatusOr<Entry> SettlementEntry(const v1::AppendSettlementRequest& request, absl::Time time);
absl::StatusOr<Entry> RefundEntry(const v1::AppendRefundRequest& request, absl::Time time);
absl::StatusOr<Entry> InputEntry(const v1::AppendInputRequest& request, absl::Time time);
absl::StatusOr<Entry> EventEntry(const v1::AppendEventRequest& request, absl::Time time);

// "denial", "fault" or "admin".
std::string_view KindOf(const v1::AppendEventRequest& request);
// REQUIRES: it is a denial or a fault.
const v1::Refusal& RefusalIn(const v1::AppendEventRequest& request);
// Its subject is the key that is retired.
absl::StatusOr<Entry> KeyEntry(const tlog::VerifierKey& previous, const tlog::VerifierKey& next,
                               absl::Time time);

// InvalidArgument, naming `field`, unless `id` could be an entry's subject.
absl::Status CheckId(std::string_view field, std::string_view id);

// RFC 3339, in UTC, to the millisecond.
std::string EntryTime(absl::Time time);

// Such as "wall_time", or null if no limit was exceeded.
json::Value LimitName(job::v1::Limit limit);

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
