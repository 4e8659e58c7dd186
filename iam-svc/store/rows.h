#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <google/protobuf/timestamp.pb.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/postgres/transaction.h"

// What the stores share.
namespace tollbox::iam {

// How many rows one sweep deletes from a table.
inline constexpr int64_t kRowsPerSweep = 1000;

// To the second.
google::protobuf::Timestamp ToTimestamp(absl::Time time);

// Advisory locks need no row, so a refused call writes nothing and a flood cannot fill the disk.
// To avoid deadlock, lock a job, then all of its counters at once, then its caller's approvals.
void Lock(postgres::Transaction& transaction, const std::vector<std::string>& names);

// InvalidArgument, naming `field`, unless `id` is short, printable ASCII.
absl::Status CheckId(std::string_view field, std::string_view id);

// A page of a table, in the order of its column `sequence`.
struct Page {
  static absl::StatusOr<Page> Of(int32_t size, std::string_view token, int32_t most);
  // Empty if `rows` were the last.
  std::string NextToken(const std::vector<postgres::Row>& rows) const;

  int64_t after = 0;
  int64_t size = 0;
};

}  // namespace tollbox::iam
