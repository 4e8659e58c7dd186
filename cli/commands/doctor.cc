#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/utsname.h>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/doctor/checks.h"
#include "libs/evm/dollars.h"
#include "local/supervisor/delegation.h"

namespace tollbox::cli {
namespace {

using doctor::Installation;
using doctor::Report;

constexpr char kDoctorExamples[] = R"(  tollbox doctor
  tollbox doctor --config team/tollbox.yaml --data team/data
  tollbox doctor --pay
  tollbox doctor --pay --url https://tollbox.example --wallet-key-file wallet.key --log-key log.pub)";

struct Step {
  const char* activity;
  void (*check)(const Installation&, Report&);
};

constexpr Step kSteps[] = {{"Reading the config", doctor::CheckConfig},
                           {"Checking the data folder", doctor::CheckRoom},
                           {"Running a test job on each launcher", doctor::CheckSandboxes},
                           {"Looking at the images", doctor::CheckImages},
                           {"Connecting to the database", doctor::CheckDatabase},
                           {"Asking the chain", doctor::CheckChain}};

class Doctor final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        {"--config", "FILE", &config_, "As for `tollbox up` [the running stack's]"},
        {"--pay", "", &pay_, "Also pay for one real job, and verify its receipt"},
        {"--max", "DOLLARS", &max_, "Pay no more than this"},
        WalletOption(wallet_file_),
        LogKeyOption(log_key_)};
    connection_.AddOptions(options);
    return {"doctor", "Check the kernel, launchers, database and chain, and name each cure",
            options, kDoctorExamples};
  }

  absl::Status Run(Console& console) override {
    const bool elsewhere = connection_.NamesAddress();
    if (elsewhere && config_) {
      return absl::InvalidArgumentError("--config is for this machine; give --data, and no URL");
    }
    const std::optional<int64_t> cap = evm::ParseDollars(max_);
    if (!cap) return absl::InvalidArgumentError("--max must be in dollars, such as 0.05");

    Report report;
    const bool running = elsewhere || CheckMachine(report, console);
    if (running) {
      ABSL_RETURN_IF_ERROR(CheckService(*cap, report, console));
    } else if (pay_) {
      report.Fail("payment", "no stack is running in " + connection_.DataFolder(),
                  "Start it with `tollbox up`, or give its --data or --url.");
    }
    console.Result(report.ToJson(), report.ToText());
    if (report.failures() == 0) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat("checks that failed: ", report.failures()));
  }

 private:
  // Says whether a stack is running.
  bool CheckMachine(Report& report, Console& console) const {
    utsname system{};
    uname(&system);
    doctor::CheckKernel(system.release, "/proc/sys", report);
    const auto installation = Installation::Open(config_, connection_.DataFolder());
    if (!installation.ok()) {
      for (const std::string_view fault : absl::StrSplit(installation.status().message(), '\n')) {
        report.Fail("config", fault, "Correct that, and run this again for the other checks.");
      }
      return false;
    }
    const bool running = !(*installation)->running().IsNull();
    // So that a trial executor finds what it would under `tollbox up`.
    const auto cgroup = running ? std::nullopt : local::TakeDelegatedCgroup();
    for (const auto& [activity, check] : kSteps) {
      console.Doing(activity);
      check(**installation, report);
    }
    return running;
  }

  absl::Status CheckService(int64_t cap, Report& report, Console& console) {
    ABSL_RETURN_IF_ERROR(connection_.Resolve());
    Gateway gateway = {.url = connection_.url(), .cap = cap, .patience = absl::Seconds(10)};
    console.Doing("Asking the gateway");
    doctor::CheckGateway(gateway, report);
    if (!pay_) return absl::OkStatus();

    ABSL_ASSIGN_OR_RETURN(gateway.wallet, connection_.Wallet(wallet_file_));
    // With the stack's own key the job would be free, and would prove nothing about payments.
    if (!gateway.wallet && !connection_.IsSelling()) {
      ABSL_ASSIGN_OR_RETURN(gateway.api_key, connection_.ApiKey());
    }
    const absl::StatusOr<tlog::VerifierKey> key = connection_.LogKey(log_key_);
    if (log_key_) ABSL_RETURN_IF_ERROR(key.status());
    console.Doing("Paying for a job");
    doctor::CheckPaidCall(gateway, key.ok() ? std::optional(*key) : std::nullopt, report);
    return absl::OkStatus();
  }

  Connection connection_;
  std::optional<std::string> config_, wallet_file_, log_key_;
  std::string max_ = "0.05";
  bool pay_ = false;
};

}  // namespace

void AddDoctor(Commands& all) { AddCommands<Doctor>(all); }

}  // namespace tollbox::cli
