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

// A key that a wallet bought answers for that wallet, also in calls that are free.
std::vector<std::string> PayersOf(const job::v1::Caller& caller) {
  std::vector<std::string> payers = {absl::AsciiStrToLower(caller.payer())};
  if (std::string_view grant = caller.grant(); absl::ConsumePrefix(&grant, "wallet:")) {
    payers.push_back(absl::AsciiStrToLower(grant));
  }
  return payers;
}

// All that bears on some calls, read in one statement.
class RestrictionsInForce {
 public:
  template <typename Calls>
  RestrictionsInForce(Transaction& transaction, const Calls& calls) {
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
  const RestrictionsInForce restrictions(transaction, calls);
  std::vector<v1::ScreenResponse> responses;
  for (const v1::Call& call : calls)
    *responses.emplace_back().mutable_verdict() = restrictions.Judge(call);
  return responses;
}

absl::StatusOr<v1::PatrolResponse> Patrol(Transaction& transaction,
                                          const v1::PatrolRequest& request, absl::Time) {
  v1::PatrolResponse response;
  const RestrictionsInForce restrictions(transaction, request.calls());
  for (const v1::Call& call : request.calls()) *response.add_verdicts() = restrictions.Judge(call);
  for (const operations::Operation* operation : operations::Everything()) {
    if (const std::optional<Problem> refusal = restrictions.Pause(operation->name)) {
      (*response.mutable_paused())[operation->name] = *refusal;
    }
  }
  return response;
}

}  // namespace tollbox::iam::incidents
