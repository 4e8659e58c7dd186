#include <absl/functional/function_ref.h>
#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/framework/format.h"
#include "cli/history/history.h"
#include "libs/evm/dollars.h"
#include "libs/evm/usdc.h"
#include "libs/json/json.h"
#include "libs/text/text.h"
#include "tollbox/books/v1/books.pb.h"

namespace tollbox::cli {
namespace {

constexpr int kPageSize = 1000;
constexpr int kRowsInTable = 50;

constexpr char kJobsExamples[] = R"(  tollbox jobs --since 12h --outcome failed
  tollbox jobs --payer "$WALLET" --operation exec
  tollbox jobs --since 2027-03-01 --until 2027-03-31 --format csv > march.csv
  tollbox jobs show "$JOB_ID")";

std::vector<std::string> TableRow(const json::Value& job) {
  return {Cell(job["time"]),      Cell(job["jobId"]),
          Cell(job["operation"]), Cell(job["outcome"]),
          Cell(job["amount"]),    Cell(job[job["grant"].IsNull() ? "payer" : "grant"]),
          Cell(job["agentId"])};
}

class Jobs final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {
        {"--payer", "ADDRESS", request_.mutable_payer(), "The wallet that paid"},
        {"--key", "ID", request_.mutable_key(), "A key's id, or its grant's name"},
        {"--agent", "LABEL", request_.mutable_agent_id(), "The agentId that the caller gave"},
        {"--session", "ID", request_.mutable_session_id(), "The session that it ran in"},
        {"--operation", "NAME", request_.mutable_operation(), "Such as exec or hash_generate"},
        {"--outcome", "WORD", request_.mutable_outcome(),
         "succeeded, failed, denied, fault, limited, memory..."},
        {"--id", "ID", request_.mutable_id(), "Anything that `tollbox jobs show` takes"},
        {"--format", "HOW", &format_, "table, csv or jsonl"},
        {"--limit", "N", &limit_, "The newest N [50 in a table, and all in an export]"}};
    period_.AddOptions(options);
    return {"jobs", "Search and export the jobs that ran", options, kJobsExamples};
  }

  absl::Status Run(Console& console) override {
    if (limit_ && *limit_ < 1) return absl::InvalidArgumentError("--limit must be 1 or more");
    if (!text::IsValidUtf8(absl::StrCat(request_.payer(), request_.key(), request_.agent_id(),
                                        request_.session_id(), request_.operation(),
                                        request_.outcome(), request_.id()))) {
      return absl::InvalidArgumentError("a filter must be UTF-8 text");
    }
    ABSL_ASSIGN_OR_RETURN(*request_.mutable_period(), period_.Read(absl::Now()));
    if (format_ == "table") return Tabulate(console);
    if (format_ == "csv" || format_ == "jsonl") return Export(console);
    return absl::InvalidArgumentError("--format must be table, csv or jsonl");
  }

 private:
  absl::Status Tabulate(Console& console) {
    json::Array jobs;
    std::vector<std::vector<std::string>> rows = {
        {"TIME", "JOB", "OPERATION", "OUTCOME", "USD", "CALLER", "AGENT"}};
    ABSL_RETURN_IF_ERROR(ForEach(limit_.value_or(kRowsInTable), console, [&](json::Object job) {
      rows.push_back(TableRow(jobs.emplace_back(std::move(job))));
    }));
    const bool more = !request_.page_token().empty();
    const std::string table = jobs.empty() ? "No job matches." : FormatTable(rows);
    console.Result(json::Object{{"jobs", std::move(jobs)}, {"more", more}}, table);
    if (more) console.Note("There are more: narrow the search, or raise --limit.");
    return absl::OkStatus();
  }

  // Row by row, so that its size does not matter.
  absl::Status Export(Console& console) {
    const bool csv = format_ == "csv";
    if (csv && console.json()) return absl::InvalidArgumentError("give --json or --format csv");
    if (csv) console.Result(nullptr, CsvHeading(JobFields({})));
    return ForEach(limit_ ? *limit_ : INT64_MAX, console, [&](const json::Object& job) {
      console.Result(job, csv ? CsvRecord(job) : json::Write(job));
    });
  }

  absl::Status ForEach(int64_t most, Console& console,
                       absl::FunctionRef<void(json::Object)> visit) {
    int64_t seen = 0;
    do {
      console.Doing(absl::StrCat("Searching, with ", seen, " jobs so far"));
      if (seen > 0 && seen % (int64_t{10} * kPageSize) == 0) {
        console.Note(absl::StrCat(seen, " jobs so far"));
      }
      request_.set_page_size(static_cast<int>(std::min<int64_t>(most - seen, kPageSize)));
      ABSL_ASSIGN_OR_RETURN(const auto page,
                            admin_.Call<history::v1::SearchJobsResponse>(request_));
      for (const history::v1::JobSummary& job : page.jobs()) visit(JobFields(job));
      seen += page.jobs_size();
      request_.set_page_token(page.next_page_token());
    } while (seen < most && !request_.page_token().empty());
    return absl::OkStatus();
  }

  PeriodOptions period_;
  history::v1::SearchJobsRequest request_;
  std::string format_ = "table";
  std::optional<int> limit_;
};

// One transaction may pay for many jobs, and callers may reuse a request id.
constexpr int kMaxStories = 20;

class Show final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {
        {"ID", "", &id_, "A job id, a request id, a proofHash or a transaction's hash"}};
    return {"jobs show", "Tell a job's whole story", options,
            "  tollbox jobs show \"$JOB_ID\"\n  tollbox jobs show \"$TRANSACTION_HASH\" --json"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const history::v1::SearchJobsResponse found, Find());
    json::Array stories;
    std::vector<std::string> told;
    for (const history::v1::JobSummary& job : found.jobs()) {
      history::v1::GetStoryRequest request;
      request.set_proof_hash(job.proof_hash());
      ABSL_ASSIGN_OR_RETURN(const auto story, admin_.Call<history::v1::GetStoryResponse>(request));
      told.push_back(TellStory(stories.emplace_back(StoryFields(story))));
    }
    const bool more = !found.next_page_token().empty();
    console.Result(json::Object{{"jobs", std::move(stories)}, {"more", more}},
                   absl::StrJoin(told, "\n"));
    if (more) console.Note("There are more: tollbox jobs --id " + ShellQuote(id_));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<history::v1::SearchJobsResponse> Find() {
    history::v1::SearchJobsRequest request;
    request.set_id(text::ToValidUtf8(absl::StripAsciiWhitespace(id_)));
    request.set_page_size(kMaxStories);
    if (request.id().empty()) {
      return absl::InvalidArgumentError(
          "give a job id, a request id, a proofHash or a transaction's hash");
    }
    ABSL_ASSIGN_OR_RETURN(auto found, admin_.Call<history::v1::SearchJobsResponse>(request));
    if (!found.jobs().empty()) return found;
    return absl::NotFoundError(
        absl::StrCat("no job goes by ", text::Quote(id_),
                     "; a request that was invalid or unpaid is only in the gateway's log"));
  }

  std::string id_;
};

// One day's sums on one rail. Rails share the gas wallet, so gas has rows of its own.
struct RevenueRow {
  // Credit was counted when it was bought, on the rail that it was bought by.
  bool IsPrepaid() const { return money.protocol() == "credit"; }

  history::v1::Revenue money;
  books::v1::GasSpent gas;
};

std::vector<RevenueRow> RevenueRows(const history::v1::GetRevenueResponse& revenue,
                                    const books::v1::GetGasSpentResponse& gas) {
  std::vector<RevenueRow> rows;
  for (const history::v1::Revenue& money : revenue.rows()) rows.push_back({.money = money});
  for (const books::v1::GasSpent& spent : gas.rows()) {
    RevenueRow& row = rows.emplace_back(RevenueRow{.gas = spent});
    row.money.set_day(spent.day());
    row.money.set_protocol("gas");
    row.money.set_network(spent.network());
  }
  std::ranges::stable_sort(rows, {}, [](const RevenueRow& row) { return row.money.day(); });
  return rows;
}

std::string NetworkOf(const history::v1::Revenue& row) {
  const evm::Network* known = evm::FindNetwork(row.network());
  return known != nullptr ? known->name : row.network();
}

std::string SignedDollars(int64_t amount) {
  return absl::StrCat(amount < 0 ? "-" : "", evm::FormatDollars(std::abs(amount)));
}

json::Object Sums(const RevenueRow& row) {
  constexpr int64_t kGweiInEther = 1'000'000'000;
  const auto& [money, gas] = row;
  const int64_t net = money.received() - money.refunded();
  return {{"payments", money.payments()},
          {"received", evm::FormatDollars(money.received())},
          {"refunded", evm::FormatDollars(money.refunded())},
          {"net", SignedDollars(net)},
          {"gasEther",
           absl::StrFormat("%d.%09d", gas.gwei() / kGweiInEther, gas.gwei() % kGweiInEther)},
          {"gas", evm::FormatDollars(gas.amount())},
          {"afterGas", SignedDollars(net - gas.amount())}};
}

json::Object Fields(const RevenueRow& row) {
  json::Object fields = {{"day", row.money.day()},
                         {"rail", row.money.protocol()},
                         {"network", NetworkOf(row.money)},
                         {"prepaid", row.IsPrepaid()}};
  std::ranges::copy(Sums(row), std::back_inserter(fields));
  return fields;
}

RevenueRow Total(const std::vector<RevenueRow>& rows) {
  RevenueRow total;
  auto& [money, gas] = total;
  money.set_day("total");
  for (const RevenueRow& row : rows) {
    if (row.IsPrepaid()) continue;
    money.set_payments(money.payments() + row.money.payments());
    money.set_received(money.received() + row.money.received());
    money.set_refunded(money.refunded() + row.money.refunded());
    gas.set_gwei(gas.gwei() + row.gas.gwei());
    gas.set_amount(gas.amount() + row.gas.amount());
  }
  return total;
}

std::vector<std::string> TableRow(const RevenueRow& row) {
  std::vector<std::string> cells = {row.money.day(), row.money.protocol(), NetworkOf(row.money)};
  for (const auto& [name, sum] : Sums(row)) cells.push_back(Cell(sum));
  if (row.IsPrepaid()) cells.emplace_back("(prepaid, so not in the total)");
  return cells;
}

// The sums are ours, so a negative one may stay a number.
std::string CsvRow(const RevenueRow& row) {
  json::Object fields = Fields(row);
  for (auto& [name, value] : fields) {
    if (name == "net" || name == "afterGas") value = json::Number{std::string(value.Text())};
  }
  return CsvRecord(fields);
}

class Revenue final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {{"--format", "HOW", &format_, "table or csv"}};
    period_.AddOptions(options);
    return {"revenue", "Sum payments, refunds and gas, by day and rail", options,
            "  tollbox revenue --since 7d\n"
            "  tollbox revenue --since 2027-03-01 --until 2027-03-31 --format csv"};
  }

  absl::Status Run(Console& console) override {
    if (format_ != "table" && format_ != "csv") {
      return absl::InvalidArgumentError("--format must be table or csv");
    }
    history::v1::GetRevenueRequest request;
    ABSL_ASSIGN_OR_RETURN(*request.mutable_period(), period_.Read(absl::Now()));
    ABSL_ASSIGN_OR_RETURN(const auto revenue,
                          admin_.Call<history::v1::GetRevenueResponse>(request));
    books::v1::GetGasSpentRequest gas_request;
    *gas_request.mutable_since() = request.period().since();
    if (request.period().has_until()) *gas_request.mutable_until() = request.period().until();
    ABSL_ASSIGN_OR_RETURN(const auto gas, admin_.Call<books::v1::GetGasSpentResponse>(gas_request));
    const std::vector<RevenueRow> sums = RevenueRows(revenue, gas);

    json::Array rows;
    std::string csv = CsvHeading(Fields({}));
    std::vector<std::vector<std::string>> table = {{"DAY (UTC)", "RAIL", "NETWORK", "PAYMENTS",
                                                    "RECEIVED", "REFUNDED", "NET USD", "GAS ETH",
                                                    "GAS USD", "AFTER GAS"}};
    for (const RevenueRow& row : sums) {
      rows.emplace_back(Fields(row));
      absl::StrAppend(&csv, "\n", CsvRow(row));
      table.push_back(TableRow(row));
    }
    const RevenueRow total = Total(sums);
    table.push_back(TableRow(total));
    console.Result(json::Object{{"rows", std::move(rows)}, {"total", Sums(total)}},
                   format_ == "csv" ? csv : FormatTable(table));
    return absl::OkStatus();
  }

 private:
  PeriodOptions period_;
  std::string format_ = "table";
};

}  // namespace

void AddJobs(Commands& all) { AddCommands<Jobs, Show, Revenue>(all); }

}  // namespace tollbox::cli
