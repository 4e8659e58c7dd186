#include "iam-svc/sessions/quotas.h"

#include <absl/strings/str_cat.h>

#include "iam-svc/store/rows.h"
#include "operations/problem.h"

namespace tollbox::iam::sessions {
namespace {

constexpr absl::Duration kRetryForRoomAfter = absl::Minutes(1);

int64_t MebibytesFor(int64_t bytes) { return (bytes + (1 << 20) - 1) >> 20; }

}  // namespace

std::optional<Problem> CheckRoom(postgres::Transaction& transaction, const RoomRequest& request,
                                 const v1::Quotas& quotas, absl::Time now) {
  if (quotas.each_caller() == 0 && quotas.all_callers() == 0) return std::nullopt;
  Lock(transaction, {"room in the store"});
  const std::optional<postgres::Row> used =
      transaction.QueryOne(R"(
      SELECT sum(bytes)::bigint AS by_all,
             (sum(bytes) FILTER (WHERE grant_name = $1))::bigint AS by_caller
      FROM (
        SELECT grant_name, room_bytes FROM sessions
        WHERE NOT closed AND state IN ('STATE_STARTING', 'STATE_ACTIVE', 'STATE_PAUSED') AND id <> $2
        UNION ALL
        SELECT grant_name, bytes FROM snapshots
        WHERE job_id <> $2
          AND (expires_at > $3 OR id IN (SELECT snapshot_id FROM sessions WHERE NOT closed))
      ) AS holders (grant_name, bytes))",
                           {request.grant, request.job_id, now});
  const auto exceeds = [&](const char* column, int64_t quota) {
    return quota > 0 && used->Integer(column) + request.bytes > quota;
  };
  if (exceeds("by_caller", quotas.each_caller())) {
    return MakeProblem(ProblemKind::kRateLimited, "store_quota",
                       absl::StrCat("This needs ", MebibytesFor(request.bytes),
                                    " MiB in the store, where your sessions and snapshots take ",
                                    MebibytesFor(used->Integer("by_caller")), " of your ",
                                    MebibytesFor(quotas.each_caller()),
                                    " MiB. Stop a session, or delete a snapshot."),
                       kRetryForRoomAfter);
  }
  if (!exceeds("by_all", quotas.all_callers())) return std::nullopt;
  return MakeProblem(ProblemKind::kUnavailable, "store_full",
                     "This server's store has no room for more sessions or snapshots. Try again "
                     "later, or ask the operator to raise gateway.store.max_mib.",
                     kRetryForRoomAfter);
}

}  // namespace tollbox::iam::sessions
