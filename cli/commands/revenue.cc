#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/framework/format.h"
#include "cli/history/history.h"
#include "libs/evm/dollars.h"
#include "libs/evm/usdc.h"

namespace tollbox::cli {
namespace {

// Credit was counted when it was bought, on the rail that it was bought by.
bool IsPrepaid(const history::v1::Revenue& row) { return row.protocol() == "credit"; }

std::string NetworkOf(const history::v1::Revenue& row) {
  const evm::Network* known = evm::FindNetwork(row.network());
  return known != nullptr ? known->name : row.network();
}

json::Object Sums(const history::v1::Revenue& row) {
  const int64_t net = row.received() - row.refunded();
  return {{"payments", row.payments()},
          {"received", evm::FormatDollars(row.received())},
          {"refunded", evm::FormatDollars(row.refunded())},
          {"net", absl::StrCat(net < 0 ? "-" : "", evm::FormatDollars(std::abs(net)))}};
}

json::Object Fields(const history::v1::Revenue& row) {
  json::Object fields = {{"day", row.day()},
                         {"rail", row.protocol()},
                         {"network", NetworkOf(row)},
                         {"prepaid", IsPrepaid(row)}};
  std::ranges::copy(Sums(row), std::back_inserter(fields));
  return fields;
}

history::v1::Revenue Total(const history::v1::GetRevenueResponse& revenue) {
  history::v1::Revenue total;
  total.set_day("total");
  for (const history::v1::Revenue& row : revenue.rows()) {
    if (IsPrepaid(row)) continue;
    total.set_payments(total.payments() + row.payments());
    total.set_received(total.received() + row.received());
    total.set_refunded(total.refunded() + row.refunded());
  }
  return total;
}

std::vector<std::string> TableRow(const history::v1::Revenue& row) {
  std::vector<std::string> cells = {row.day(), row.protocol(), NetworkOf(row)};
  for (const auto& [name, sum] : Sums(row)) cells.push_back(Cell(sum));
  if (IsPrepaid(row)) cells.emplace_back("(prepaid, so not in the total)");
  return cells;
}

// The sums are ours, so a negative one may stay a number.
std::string CsvRow(const history::v1::Revenue& row) {
  json::Object fields = Fields(row);
  fields.back().second = json::Number{std::string(fields.back().second.Text())};
  return CsvRecord(fields);
}

class Revenue final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {{"--format", "HOW", &format_, "table or csv"}};
    period_.AddOptions(options);
    connection_.AddOptions(options);
    return {"revenue", "Sum what was settled and refunded, by day and rail", options,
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
                          connection_.Call<history::v1::GetRevenueResponse>(request));

    json::Array rows;
    std::string csv = CsvHeading(Fields({}));
    std::vector<std::vector<std::string>> table = {
        {"DAY (UTC)", "RAIL", "NETWORK", "PAYMENTS", "RECEIVED", "REFUNDED", "NET USD"}};
    for (const history::v1::Revenue& row : revenue.rows()) {
      rows.emplace_back(Fields(row));
      absl::StrAppend(&csv, "\n", CsvRow(row));
      table.push_back(TableRow(row));
    }
    const history::v1::Revenue total = Total(revenue);
    table.push_back(TableRow(total));
    console.Result(json::Object{{"rows", std::move(rows)}, {"total", Sums(total)}},
                   format_ == "csv" ? csv : FormatTable(table));
    return absl::OkStatus();
  }

 private:
  AdminConnection connection_;
  PeriodOptions period_;
  std::string format_ = "table";
};

}  // namespace

void AddRevenue(Commands& all) { AddCommands<Revenue>(all); }

}  // namespace tollbox::cli
