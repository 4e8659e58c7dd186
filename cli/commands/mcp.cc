#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <iostream>

#include "cli/bridge/bridge.h"
#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "libs/evm/dollars.h"

namespace tollbox::cli {
namespace {

constexpr char kMcpExamples[] = R"(  tollbox mcp --data /path/to/data --share ~/Documents/work
  tollbox mcp --url https://tollbox.example --wallet-key-file wallet.key --budget 5
  tollbox mcp --url https://tollbox.example --api-key-file tollbox.key)";

// Short, since a client waits about a minute in all.
constexpr absl::Duration kRetryTime = absl::Seconds(10);

class Mcp final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        WalletOption(wallet_file_),
        {"--max", "DOLLARS", &max_, "Pay no more than this for one call"},
        {"--budget", "DOLLARS", &budget_, "Pay no more than this in all, until it is restarted"},
        {"--internal", "", &internal_, "Use the local stack's internal key, and pay nothing"},
        {"--share", "DIR", &share_, "Let the model copy files to and from this folder"}};
    connection_.AddOptions(options);
    return {"mcp", "Serve a gateway's tools to an MCP client over stdio, and pay for them", options,
            kMcpExamples};
  }

  absl::Status Run(Console& console) override {
    const std::optional<int64_t> each = evm::ParseDollars(max_);
    const std::optional<int64_t> total = evm::ParseDollars(budget_);
    if (!each || !total) {
      return absl::InvalidArgumentError("--max and --budget must be in dollars, such as 0.50");
    }
    std::optional<SharedFolder> shared;
    if (share_) {
      ABSL_ASSIGN_OR_RETURN(shared, SharedFolder::Open(*share_));
    }
    ABSL_RETURN_IF_ERROR(connection_.Resolve());
    Gateway gateway{.url = connection_.url(), .patience = kRetryTime};
    ABSL_ASSIGN_OR_RETURN(gateway.api_key, connection_.ApiKey(internal_));
    ABSL_ASSIGN_OR_RETURN(const auto wallet, connection_.Wallet(wallet_file_));

    std::unique_ptr<Purse> purse;
    console.Note(absl::StrCat("Serving the tools of ", gateway.url, "."));
    if (wallet && !internal_) {
      purse = std::make_unique<Purse>(*wallet, Purse::Caps{*each, *total});
      console.Note(absl::StrCat(wallet->address().ToString(), " pays, up to $",
                                evm::FormatDollars(*total), " in all."));
    }
    console.EndProgress();
    Upstream upstream(std::move(gateway), std::move(purse));
    ServeBridge(std::cin, std::cout, upstream, shared ? &*shared : nullptr);
    return absl::OkStatus();
  }

 private:
  Connection connection_;
  std::optional<std::string> wallet_file_, share_;
  std::string max_ = "0.25";
  std::string budget_ = "1.00";
  bool internal_ = false;
};

}  // namespace

void AddMcp(Commands& all) { AddCommands<Mcp>(all); }

}  // namespace tollbox::cli
