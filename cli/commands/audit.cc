#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <map>

#include "cli/client/audit_report.h"
#include "cli/client/audit_state.h"
#include "cli/client/log_check.h"
#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/history/history.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "tollbox/books/v1/books.pb.h"

namespace tollbox::cli {
namespace {

constexpr char kAuditExamples[] = R"(  tollbox audit
  tollbox audit --state audit.json
  tollbox audit --json | jq .owedByUs
  tollbox audit --admin 10.0.0.5:8404 --admin-key-file admin.key --log-key log.pub)";

constexpr int kDefaultLimit = 100;
constexpr int kTriesForEachPage = 4;

class Audit final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {
        LogKeyOption(log_key_),
        {"--limit", "N", &limit_, "How many findings of each kind to list [100]"},
        {"--state", "FILE", &state_file_, "Go on from the last clean audit, which this file keeps"},
        {"--from-block", "N", &from_block_, "Search for unbooked transfers only from this block"}};
    return {"audit", "Recompute the log, and reconcile it with the payments and the chain", options,
            kAuditExamples};
  }

  absl::Status Run(Console& console) override {
    if (limit_.value_or(0) < 0) return absl::InvalidArgumentError("--limit must be 0 or more");
    ABSL_RETURN_IF_ERROR(admin_.Connect());
    ABSL_ASSIGN_OR_RETURN(const tlog::VerifierKey key, admin_.LogKey(log_key_));
    if (state_file_) {
      ABSL_ASSIGN_OR_RETURN(state_, AuditState::Load(*state_file_));
    }
    AuditReport report(limit_.value_or(kDefaultLimit));
    absl::Status finished = CheckLog(key, report, console);
    if (finished.ok()) finished = Reconcile(report, console);
    // A mismatch stands though the audit was cut short. A clean report does not.
    if (finished.ok() || report.mismatches() > 0) console.Result(report.ToJson(), report.ToText());
    ABSL_RETURN_IF_ERROR(finished);
    if (report.mismatches() == 0) return state_file_ ? state_.Save(*state_file_) : absl::OkStatus();
    return absl::DataLossError(absl::StrCat("mismatches found: ", report.mismatches()));
  }

 private:
  // A long audit should outlast a node's hiccup, or a service's restart.
  template <typename Response>
  absl::StatusOr<Response> Ask(const google::protobuf::Message& request) {
    for (int tries = 1;; ++tries) {
      absl::StatusOr<Response> response = admin_.Call<Response>(request, absl::Minutes(6));
      answered_ |= response.ok();
      const bool may_pass = absl::IsAborted(response.status()) ||
                            (answered_ && absl::IsUnavailable(response.status()));
      if (!may_pass || tries == kTriesForEachPage) return response;
      absl::SleepFor(absl::Milliseconds(500) * tries);
    }
  }

  absl::Status CheckLog(const tlog::VerifierKey& key, AuditReport& report, Console& console) {
    const auto read = [&](int64_t start) {
      console.Doing(absl::StrCat("Recomputing the log, at entry ", start));
      ledger::v1::ReadLogRequest request;
      request.set_start(start);
      return Ask<ledger::v1::ReadLogResponse>(request);
    };
    const auto note_fault = std::bind_front(&AuditReport::AddMismatch, &report);
    ABSL_RETURN_IF_ERROR(RecomputeLog(read, key, note_fault, state_.tree));
    report.AddChecked("entries", static_cast<int64_t>(state_.tree.size()) - state_.books.entries());
    return absl::OkStatus();
  }

  absl::Status Reconcile(AuditReport& report, Console& console) {
    console.Doing("Reconciling the payments with the log and the chain");
    books::v1::ReconcileRequest request;
    request.set_from_block(from_block_.value_or(0));
    *request.mutable_since() = state_.books;
    do {
      ABSL_ASSIGN_OR_RETURN(const auto page, Ask<books::v1::ReconcileResponse>(request));
      report.Add(page);
      state_.books.MergeFrom(page.reached());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return absl::OkStatus();
  }

  std::optional<std::string> log_key_, state_file_;
  AuditState state_;
  std::optional<int> limit_, from_block_;
  bool answered_ = false;
};

constexpr char kRefundExamples[] = "  tollbox refund 0b9e4c1e-6f0a-4c58-9d0e-3f6a1b2c7d41";

class Refund final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {{"JOB", "", &job_id_, "The job's id"}};
    return {"refund", "Pay a job's price back, once, and log it", options, kRefundExamples};
  }

  absl::Status Run(Console& console) override {
    if (!job_id_) return absl::InvalidArgumentError("give the id of the job to refund");
    books::v1::RefundJobRequest request;
    request.set_job_id(*job_id_);
    ABSL_ASSIGN_OR_RETURN(const auto refund,
                          admin_.Call<books::v1::RefundJobResponse>(request, absl::Minutes(6)));
    if (!refund.obstacle().empty()) {
      return absl::UnavailableError("the refund is stored, and is owed: " + refund.obstacle());
    }
    if (!refund.done()) {
      return absl::UnavailableError(
          "the refund is stored, and will be finished; run this again to see it, which cannot pay "
          "twice");
    }
    const std::string amount = evm::FormatDollars(refund.amount());
    const std::string price = evm::FormatDollars(refund.price());
    const std::string share = amount == price ? "" : " of $" + price + ", for unused time,";
    const std::string proof_hash = crypto::ToHex(refund.proof_hash());
    console.Result(json::Object{{"jobId", *job_id_},
                                {"amount", amount},
                                {"price", price},
                                {"recipient", refund.recipient()},
                                {"reference", refund.reference()},
                                {"proofHash", proof_hash},
                                {"repeated", refund.repeated()}},
                   absl::StrCat(refund.repeated() ? "Already refunded $" : "Refunded $", amount,
                                share, " to ", refund.recipient(), "\nreference  ",
                                refund.reference(), "\nproofHash  ", proof_hash));
    return absl::OkStatus();
  }

 private:
  std::optional<std::string> job_id_;
};

constexpr char kPruneExamples[] = R"(  tollbox prune --before 90d
  tollbox prune --before 2027-01-01)";

class Prune final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {
        {"--before", "WHEN", &before_, "A day, a time or an age such as 90d, at least 3 days ago"}};
    return {"prune", "Delete the private records of old jobs; receipts and balances stay", options,
            kPruneExamples};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const absl::Time before, ParseMoment("--before", before_.value_or(""),
                                                               absl::Now(), absl::ZeroDuration()));
    books::v1::PruneRequest request;
    request.mutable_before()->set_seconds(absl::ToUnixSeconds(before));
    std::map<std::string, int64_t> deleted;
    do {
      console.Doing(absl::StrCat("Pruning, with ", deleted["jobs"], " jobs gone"));
      ABSL_ASSIGN_OR_RETURN(const auto page,
                            admin_.Call<books::v1::PruneResponse>(request, absl::Minutes(6)));
      for (const auto& [what, count] : page.deleted()) deleted[what] += count;
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    console.Result(json::Object{{"deleted", json::Object(deleted.begin(), deleted.end())}},
                   "Deleted " + absl::StrJoin(deleted, ", ", absl::PairFormatter(": ")));
    return absl::OkStatus();
  }

 private:
  std::optional<std::string> before_;
};

}  // namespace

void AddAudit(Commands& all) { AddCommands<Audit, Refund, Prune>(all); }

}  // namespace tollbox::cli
