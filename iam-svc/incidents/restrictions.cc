#include "iam-svc/incidents/restrictions.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <set>

#include "iam-svc/sessions/patrol.h"
#include "iam-svc/store/rows.h"
#include "libs/json/json.h"
#include "operations/catalog/catalog.h"
#include "operations/problem.h"
#include "operations/sessions/sessions.h"

namespace tollbox::iam::incidents {
namespace {

using postgres::Row;
using postgres::Transaction;

constexpr std::string_view kBlock = "block", kPause = "pause";
constexpr size_t kMaxReasonBytes = 200;
// Every answer lists them all, in one message.
constexpr int64_t kMostBlocks = 10'000;

bool IsHexAfter(std::string_view text, std::string_view prefix, size_t digits) {
  return absl::ConsumePrefix(&text, prefix) && text.size() == digits &&
         std::ranges::all_of(text, absl::ascii_isxdigit);
}

// A slip must not pass for a block, so only what can be a payer is taken.
absl::StatusOr<std::string> ReadPayer(std::string_view written) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(written));
  const std::string_view payer = absl::StripPrefix(lower, "wallet:");
  if (IsHexAfter(payer, "0x", 40) || IsHexAfter(payer, "card:", 64)) return std::string(payer);
  return absl::InvalidArgumentError(
      payer.starts_with("key_")
          ? "that is a key, and not a payer; `tollbox keys revoke` stops a key"
          : "a payer is a wallet's address, 0x and 40 hex digits, or card: and 64; `tollbox jobs` "
            "shows who paid");
}

absl::Status CheckOperation(const std::string& name) {
  if (name.empty()) return absl::OkStatus();
  if (name == operations::SandboxStop().name) {
    return absl::InvalidArgumentError("a caller can always stop a session, so that has no pause");
  }
  const absl::Status found = operations::FindAny(name).status();
  return found.ok() ? found : absl::InvalidArgumentError(found.message());
}

// Returns whether it is new. A repeat may give a better reason.
absl::StatusOr<bool> Impose(Transaction& transaction, std::string_view kind, std::string_view name,
                            std::string_view reason, absl::Time now) {
  if (reason.size() > kMaxReasonBytes || std::ranges::any_of(reason, absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError("the reason must be one line of at most 200 bytes");
  }
  if (transaction.Execute("INSERT INTO restrictions VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
                          {kind, name, reason, now}) > 0) {
    return true;
  }
  transaction.Execute(
      "UPDATE restrictions SET reason = $3 WHERE kind = $1 AND name = $2 AND $3 <> ''",
      {kind, name, reason});
  return false;
}

bool Lift(Transaction& transaction, std::string_view kind, std::string_view name) {
  return transaction.Execute("DELETE FROM restrictions WHERE kind = $1 AND name = $2",
                             {kind, name}) > 0;
}

v1::Restrictions InForce(Transaction& transaction) {
  v1::Restrictions all;
  for (const Row& row : transaction.Query("SELECT * FROM restrictions ORDER BY created_at, name")) {
    v1::Restriction& one = row.Text("kind") == kBlock ? *all.add_blocks() : *all.add_pauses();
    one.set_name(row.Text("name"));
    one.set_reason(row.Text("reason"));
    *one.mutable_create_time() = ToTimestamp(row.Time("created_at"));
  }
  return all;
}

template <typename Response>
Response Respond(Transaction& transaction, bool changed) {
  Response response;
  response.set_changed(changed);
  *response.mutable_restrictions() = InForce(transaction);
  return response;
}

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

  v1::Verdict VerdictFor(const v1::Call& call) const {
    std::optional<Problem> refusal = Ban(call.caller());
    v1::Verdict verdict;
    verdict.set_kill(refusal.has_value());
    if (!refusal) refusal = Pause(call.operation());
    if (refusal) *verdict.mutable_refusal() = *std::move(refusal);
    return verdict;
  }

  std::optional<Problem> Pause(const std::string& operation) const {
    // A caller can still take their files out of a session, stop its clock, and leave it.
    const bool leaves = operation == operations::SandboxReadFile().name ||
                        operation == operations::SandboxPause().name ||
                        operation == operations::SandboxStop().name;
    if (!(leaves ? paused_.contains(operation) : IsCovered(operation))) return std::nullopt;
    return MakeProblem(ProblemKind::kUnavailable, "paused",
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
      return MakeProblem(ProblemKind::kUnauthenticated, "invalid_api_key",
                         "The API key was revoked. Ask for a new one.");
    }
    const auto is_blocked = [&](const std::string& payer) { return blocked_.contains(payer); };
    if (std::ranges::none_of(PayersOf(caller), is_blocked)) return std::nullopt;
    Problem problem = MakeProblem(ProblemKind::kDenied, "payer_blocked",
                                  "The operator has blocked this payer, and can lift the block.");
    problem.set_fields_json(json::Write(json::Object{{"iamApproved", false}}));
    return problem;
  }

  std::set<std::string> paused_, blocked_, revoked_;
};

}  // namespace

absl::StatusOr<v1::BlockPayerResponse> Block(Transaction& transaction,
                                             const v1::BlockPayerRequest& request, absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(const std::string payer, ReadPayer(request.payer()));
  const std::optional<Row> others = transaction.QueryOne(
      "SELECT count(*) FROM restrictions WHERE kind = $1 AND name <> $2", {kBlock, payer});
  if (others->Integer("count") >= kMostBlocks) {
    return absl::FailedPreconditionError("10,000 payers are blocked; unblock some, or pause");
  }
  ABSL_ASSIGN_OR_RETURN(const bool changed,
                        Impose(transaction, kBlock, payer, request.reason(), now));
  ABSL_RETURN_IF_ERROR(sessions::KillBanned(transaction, now));
  return Respond<v1::BlockPayerResponse>(transaction, changed);
}

absl::StatusOr<v1::UnblockPayerResponse> Unblock(Transaction& transaction,
                                                 const v1::UnblockPayerRequest& request,
                                                 absl::Time) {
  ABSL_ASSIGN_OR_RETURN(const std::string payer, ReadPayer(request.payer()));
  return Respond<v1::UnblockPayerResponse>(transaction, Lift(transaction, kBlock, payer));
}

absl::StatusOr<v1::PauseResponse> Pause(Transaction& transaction, const v1::PauseRequest& request,
                                        absl::Time now) {
  ABSL_RETURN_IF_ERROR(CheckOperation(request.operation()));
  ABSL_ASSIGN_OR_RETURN(const bool changed,
                        Impose(transaction, kPause, request.operation(), request.reason(), now));
  return Respond<v1::PauseResponse>(transaction, changed);
}

absl::StatusOr<v1::ResumeResponse> Resume(Transaction& transaction,
                                          const v1::ResumeRequest& request, absl::Time) {
  ABSL_RETURN_IF_ERROR(CheckOperation(request.operation()));
  return Respond<v1::ResumeResponse>(transaction, Lift(transaction, kPause, request.operation()));
}

absl::StatusOr<v1::ListRestrictionsResponse> List(Transaction& transaction,
                                                  const v1::ListRestrictionsRequest&, absl::Time) {
  v1::ListRestrictionsResponse response;
  *response.mutable_restrictions() = InForce(transaction);
  return response;
}

std::vector<v1::ScreenResponse> Screen(Transaction& transaction, std::span<const v1::Call> calls,
                                       absl::Time) {
  const RestrictionsInForce restrictions(transaction, calls);
  std::vector<v1::ScreenResponse> responses;
  for (const v1::Call& call : calls)
    *responses.emplace_back().mutable_verdict() = restrictions.VerdictFor(call);
  return responses;
}

absl::StatusOr<v1::PatrolResponse> Patrol(Transaction& transaction,
                                          const v1::PatrolRequest& request, absl::Time) {
  v1::PatrolResponse response;
  const RestrictionsInForce restrictions(transaction, request.calls());
  for (const v1::Call& call : request.calls())
    *response.add_verdicts() = restrictions.VerdictFor(call);
  for (const operations::Operation* operation : operations::Everything()) {
    if (const std::optional<Problem> refusal = restrictions.Pause(operation->name)) {
      (*response.mutable_paused())[operation->name] = *refusal;
    }
  }
  return response;
}

}  // namespace tollbox::iam::incidents
