#include "iam-svc/incidents/patrol.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <set>

#include "libs/json/json.h"
#include "operations/catalog/catalog.h"
#include "operations/problem.h"
#include "operations/sessions/sessions.h"

namespace tollbox::iam::incidents {
namespace {

using postgres::Row;
using postgres::Transaction;

constexpr absl::Duration kRetryPausedAfter = absl::Seconds(30);
// A command in the foreground may keep a sandbox past its session's expiry.
constexpr absl::Duration kLongestOvertime = absl::Hours(1);
constexpr int kMostUnclosed = 500;

// A key that a wallet bought answers for that wallet, also in calls that are free.
std::vector<std::string> PayersOf(const job::v1::Caller& caller) {
  std::vector<std::string> payers = {absl::AsciiStrToLower(caller.payer())};
  if (std::string_view grant = caller.grant(); absl::ConsumePrefix(&grant, "wallet:")) {
    payers.push_back(absl::AsciiStrToLower(grant));
  }
  return payers;
}

// All that bears on some calls, read in one statement.
class Standing {
 public:
  template <typename Calls>
  Standing(Transaction& transaction, const Calls& calls) {
    std::vector<std::string> payers, keys;
    for (const v1::Call& call : calls) {
      payers.append_range(PayersOf(call.caller()));
      keys.push_back(call.caller().key_id());
    }
    for (const Row& row : transaction.Query(R"(
        SELECT kind, name FROM restrictions WHERE kind = 'pause'
        UNION ALL SELECT kind, name FROM restrictions WHERE kind = 'block' AND name = ANY($1)
        UNION ALL SELECT 'revoke', id FROM keys WHERE id = ANY($2) AND revoked_at IS NOT NULL)",
                                            {payers, keys})) {
      const std::string kind = row.Text("kind");
      if (kind == "pause") paused_.insert(row.Text("name"));
      if (kind == "block") blocked_.insert(row.Text("name"));
      if (kind == "revoke") revoked_.insert(row.Text("name"));
    }
  }

  v1::Verdict Judge(const v1::Call& call) const {
    std::optional<Problem> refusal = Ban(call.caller());
    v1::Verdict verdict;
    verdict.set_kill(refusal.has_value());
    if (!refusal) refusal = Pause(call.operation());
    if (refusal) *verdict.mutable_refusal() = *std::move(refusal);
    return verdict;
  }

  std::optional<Problem> Pause(const std::string& operation) const {
    // A caller can still take their files out of a session, and leave it.
    const bool leaves = operation == operations::SandboxReadFile().name ||
                        operation == operations::SandboxStop().name;
    if (!(leaves ? paused_.contains(operation) : IsCovered(operation))) return std::nullopt;
    return MakeProblem(503, "paused",
                       absl::StrCat("The operator has paused ", operation, ". Try again later."),
                       kRetryPausedAfter);
  }

 private:
  // With the operation that it follows, so that no session is sold in which nothing can run.
  bool IsCovered(const std::string& name) const {
    if (paused_.empty() || paused_.contains(name)) return !paused_.empty();
    const auto operation = operations::FindAny(name);
    return operation.ok() ? IsCovered((*operation)->follows) : paused_.contains("");
  }

  std::optional<Problem> Ban(const job::v1::Caller& caller) const {
    if (revoked_.contains(caller.key_id())) {
      return MakeProblem(401, "invalid_api_key", "The API key was revoked. Ask for a new one.");
    }
    const auto is_blocked = [&](const std::string& payer) { return blocked_.contains(payer); };
    if (std::ranges::none_of(PayersOf(caller), is_blocked)) return std::nullopt;
    Problem problem = MakeProblem(403, "payer_blocked",
                                  "The operator has blocked this payer, and can lift the block.");
    problem.set_fields_json(json::Write(json::Object{{"iamApproved", false}}));
    return problem;
  }

  std::set<std::string> paused_, blocked_, revoked_;
};

}  // namespace

std::vector<v1::ScreenResponse> Screen(Transaction& transaction, std::span<const v1::Call> calls,
                                       absl::Time) {
  const Standing standing(transaction, calls);
  std::vector<v1::ScreenResponse> responses;
  for (const v1::Call& call : calls)
    *responses.emplace_back().mutable_verdict() = standing.Judge(call);
  return responses;
}

absl::StatusOr<v1::PatrolResponse> Patrol(Transaction& transaction,
                                          const v1::PatrolRequest& request, absl::Time now) {
  v1::PatrolResponse response;
  const Standing standing(transaction, request.calls());
  for (const v1::Call& call : request.calls()) *response.add_verdicts() = standing.Judge(call);
  for (const operations::Operation* operation : operations::Everything()) {
    if (const std::optional<Problem> refusal = standing.Pause(operation->name)) {
      (*response.mutable_paused())[operation->name] = *refusal;
    }
  }
  EndOrphanedSessions(transaction, now);
  // At random, so that those of an executor that is gone for good cannot crowd out the rest.
  for (const Row& row : transaction.Query(R"(
      SELECT id, executor FROM sessions
      WHERE expires_at > $1 AND state IN ('STATE_STOPPED', 'STATE_KILLED') AND NOT closed
      ORDER BY random() LIMIT $2)",
                                          {now - kLongestOvertime, kMostUnclosed})) {
    (*response.mutable_unclosed())[row.Text("id")] = row.Text("executor");
  }
  return response;
}

absl::StatusOr<v1::ConfirmClosedResponse> ConfirmClosed(Transaction& transaction,
                                                        const v1::ConfirmClosedRequest& request,
                                                        absl::Time) {
  transaction.Execute(R"(
      UPDATE sessions SET closed = true
      WHERE id = ANY($1) AND state IN ('STATE_STOPPED', 'STATE_KILLED'))",
                      {std::vector<std::string>(std::from_range, request.session_ids())});
  return v1::ConfirmClosedResponse();
}

void EndOrphanedSessions(Transaction& transaction, absl::Time now) {
  transaction.Execute(R"(
      UPDATE sessions SET state = 'STATE_KILLED'
      WHERE expires_at > $1 AND state = 'STATE_ACTIVE' AND (
        paid_by IN (SELECT name FROM restrictions WHERE kind = 'block') OR
        lower(grant_name) IN (SELECT 'wallet:' || name FROM restrictions WHERE kind = 'block') OR
        key_id <> '' AND NOT EXISTS (
          SELECT FROM keys WHERE keys.id = key_id AND revoked_at IS NULL
                                 AND coalesce(keys.expires_at > $1, true))))",
                      {now});
}

}  // namespace tollbox::iam::incidents
