#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "cli/commands/commands.h"
#include "common/files/files.h"
#include "common/process/child.h"
#include "libs/evm/usdc.h"
#include "libs/json/json.h"
#include "local/stack/plan.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

// What the files are written from.
struct Answers {
  bool selling = false;
  std::string listen;
  // Empty only in-house.
  std::string public_url;
  // These three are only for selling.
  std::string pay_to;
  std::string network;
  std::string rpc_url;
  // Empty for the one that comes with Tollbox.
  std::string runsc;
};

constexpr char kHeading[] =
    R"(# Tollbox, $0. A relative path starts from this file's folder.
# docs/configuration.md lists every key, and `tollbox doctor --config FILE` checks them.

)";

constexpr char kInHouse[] =
    R"(# No chain, wallet or price: every call needs an API key, from `tollbox keys create`.
payments: off
)";

constexpr char kSelling[] = R"(payment:
  # Where the money goes. Tollbox never needs this wallet's key.
  pay_to: $0
  # base for real USDC, or base-sepolia for test money.
  network: $1
  # A node on that network, or several with commas between. For a URL that holds a secret, use
  # rpc_url_file instead.
  rpc_url: $2
  # In dollars.
  #prices: {exec: 0.01, sandbox.short: 0.01, sandbox.standard: 0.06}
)";

constexpr char kGateway[] = R"(
gateway:
  # For other machines, put a TLS proxy in front, or listen on 0.0.0.0.
  listen: $0
  # The address that callers use.
  $1
  # The most that one job may have.
  #limits: {timeout: 60s, memory_mib: 512, disk_mib: 256}
  # Sessions' ports are served below this domain, which should serve nothing else.
  #ports: {domain: tollbox-ports.example}

executor:
  # gvisor has a kernel of its own, for strangers' code. namespaces is faster, and shares the host's.
  launcher: $2$4
  # How many jobs may run at once. The default follows the machine's size.
  #slots: 8
  # Jobs have no network but these hosts. `packages` stands for pip's and npm's.
  #network: [packages, github.com]

iam:
  # Who may run what, and how often. With none, all is allowed. See docs/policy.md.
  #policy_file: policy.yaml

ledger:
  # How long requests and results are kept. Receipts are kept for good.
  #result_ttl: 24h

local:
  # The log's name in its checkpoints. It was fixed when data/keys/log.key was made.
  $3
  # A PostgreSQL of your own, in place of the private one in data/postgres.
  #database_url_file: database.url
)";

constexpr char kRunsc[] = R"(
  # Keep it current: `libexec/install-gvisor FOLDER` puts the latest release at FOLDER/runsc.
  runsc: )";

constexpr char kUnit[] = R"([Unit]
Description=Tollbox
Wants=network-online.target
After=network-online.target

[Service]
Type=exec
User=$0
ExecStart=$1 up --config $2 --data $3
Restart=on-failure
RestartSec=5
# Each job gets a cgroup of its own below this service's, and that is what caps its memory.
Delegate=yes
# A job that runs out of memory must not take the service with it.
OOMPolicy=continue
# Only `tollbox up` is told to stop, and it stops the rest in order.
KillMode=mixed
# It waits for open calls and sessions, and no longer than drain_timeout and drain_sessions allow.
TimeoutStopSec=infinity
TasksMax=infinity
LimitNOFILE=65536

[Install]
WantedBy=multi-user.target
)";

// JSON is YAML.
std::string Scalar(std::string_view text) { return json::Write(text); }

// systemd expands % and $ even between quotes, though no variable in the program's own path.
std::string UnitWord(const std::filesystem::path& path, std::string_view dollar = "$$") {
  const std::string escaped = absl::StrReplaceAll(
      path.string(), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"%", "%%"}, {"$", dollar}});
  return absl::StrCat("\"", escaped, "\"");
}

std::string OriginOf(std::string_view url) {
  url.remove_prefix(url.find("//") + 2);
  return absl::StrCat(url, "/log");
}

// tollbox.yaml. A line that starts with "# " explains, and one with a bare "#" is a setting that
// works once that is removed.
std::string ConfigText(const Answers& answers) {
  const bool named = !answers.public_url.empty();
  return absl::StrCat(
      absl::Substitute(kHeading, answers.selling ? "selling to anyone who pays" : "in-house"),
      answers.selling ? absl::Substitute(kSelling, Scalar(answers.pay_to), answers.network,
                                         Scalar(answers.rpc_url))
                      : kInHouse,
      absl::Substitute(kGateway, Scalar(answers.listen),
                       named ? "public_url: " + Scalar(answers.public_url)
                             : "#public_url: https://tollbox.example",
                       answers.selling ? "gvisor" : "namespaces",
                       named ? "log_origin: " + Scalar(OriginOf(answers.public_url))
                             : "#log_origin: tollbox.example/log",
                       answers.runsc.empty() ? "" : kRunsc + Scalar(answers.runsc)));
}

// tollbox.service, which runs `program` on the config and data in `folder`. Paths are absolute.
std::string UnitText(const std::filesystem::path& program, const std::filesystem::path& folder,
                     const std::string& user) {
  return absl::Substitute(kUnit, user, UnitWord(program, "$"), UnitWord(folder / "tollbox.yaml"),
                          UnitWord(folder / "data"));
}

constexpr char kInitExamples[] = R"(  tollbox init in-house --dir team
  tollbox init selling --dir shop --pay-to "$WALLET" --public-url https://tollbox.example \
    --rpc-url https://your-node.example)";

constexpr char kNextSteps[] = R"(
Next:

  # Check this machine, and try it
  tollbox doctor --config $0 --data $1
  tollbox up --config $0 --data $1
  # Then keep it running
  sudo cp $2 /etc/systemd/system/ && sudo systemctl enable --now tollbox)";

bool IsUrl(std::string_view text) {
  return (absl::ConsumePrefix(&text, "https://") || absl::ConsumePrefix(&text, "http://")) &&
         !text.empty() && std::ranges::all_of(text, absl::ascii_isgraph);
}

std::string FaultInPayee(const std::string& text) {
  const std::optional<evm::Address> address = evm::Address::Parse(text);
  if (!address || address == evm::Address()) {
    return "selling needs --pay-to, your wallet's address: 0x and 40 hex digits";
  }
  const bool mistyped =
      std::ranges::any_of(text, absl::ascii_isupper) && address->ToString() != text;
  return mistyped ? "--pay-to fails its checksum, so it may hold a typing mistake: copy it again"
                  : "";
}

std::string FaultInSelling(const Answers& answers) {
  const evm::Network* network = evm::FindNetwork(answers.network);
  if (network == nullptr || network->name != answers.network) {
    return "--network must be base or base-sepolia";
  }
  if (std::string fault = FaultInPayee(answers.pay_to); !fault.empty()) return fault;
  if (!IsUrl(answers.rpc_url)) {
    return "selling needs --rpc-url, the http:// or https:// URL of a node on " + answers.network;
  }
  return answers.public_url.empty() ? "selling needs --public-url, the address that buyers use"
                                    : "";
}

std::string UserName() {
  const passwd* user = getpwuid(geteuid());
  return user != nullptr ? user->pw_name : absl::StrCat(geteuid());
}

// The same keys as `tollbox up` would make, which also proves that it can read the config.
absl::StatusOr<json::Value> MakeKeys(const fs::path& config, const fs::path& data) {
  ABSL_ASSIGN_OR_RETURN(local::Settings settings, local::Settings::Read({.config = config}));
  settings.port = 0;
  ABSL_ASSIGN_OR_RETURN(const local::DataFolder folder, local::DataFolder::Open(data));
  ABSL_ASSIGN_OR_RETURN(const local::Plan plan, local::Plan::Make(settings, folder));
  return plan.description();
}

absl::Status InstallGvisor(const fs::path& folder) {
  const process::Command command = {
      .argv = {files::ProgramFolder().parent_path() / "libexec/install-gvisor", folder},
      .environment = process::CurrentEnvironment(),
      .descriptors = {{STDERR_FILENO, STDERR_FILENO}}};
  ABSL_ASSIGN_OR_RETURN(process::Child installer, process::Child::Start(command));
  if (installer.Wait().ok()) return absl::OkStatus();
  return absl::UnavailableError(
      "a shop needs a current gVisor, and none could be installed; to use one that you have, give "
      "--runsc");
}

class Init final : public Command {
 public:
  Usage Describe() override {
    return {
        "init",
        "Write a config, a systemd unit and the first keys, to sell or to use in-house",
        {{"MODE", "", &mode_, "selling or in-house"},
         {"--dir", "DIR", &folder_, "Where they go"},
         {"--listen", "HOST:PORT", &answers_.listen, "Where the gateway listens"},
         {"--public-url", "URL", &answers_.public_url, "The address that callers use"},
         {"--pay-to", "ADDRESS", &answers_.pay_to, "To sell: your wallet"},
         {"--network", "NAME", &answers_.network, "To sell: base, or base-sepolia to try it"},
         {"--rpc-url", "URL", &answers_.rpc_url, "To sell: a node on that network"},
         {"--runsc", "FILE", &answers_.runsc, "Your own gVisor. To sell, the latest is installed"}},
        kInitExamples};
  }

  absl::Status Run(Console& console) override {
    answers_.selling = mode_ == "selling";
    while (answers_.public_url.ends_with('/')) answers_.public_url.pop_back();
    if (const std::string fault = Fault(); !fault.empty()) return absl::InvalidArgumentError(fault);
    std::error_code error;
    fs::create_directories(folder_, error);
    const fs::path folder = fs::canonical(folder_, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot make the folder " + folder_);

    const fs::path config = folder / "tollbox.yaml", unit = folder / "tollbox.service";
    std::vector<fs::path> paths = {config, unit, folder / "data"};
    const bool installs_gvisor = answers_.selling && answers_.runsc.empty();
    if (installs_gvisor) paths.push_back(folder / "gvisor");
    for (const fs::path& path : paths) {
      if (!fs::exists(fs::symlink_status(path, error))) continue;
      return absl::InvalidArgumentError(path.string() +
                                        " exists, and is left alone; give another --dir");
    }
    // None of them was there, so a failure can leave the folder as it was.
    absl::Cleanup undo = [&] {
      for (const fs::path& path : paths) fs::remove_all(path, error);
    };
    if (!answers_.runsc.empty()) answers_.runsc = fs::absolute(answers_.runsc);
    if (installs_gvisor) answers_.runsc = "gvisor/runsc";
    ABSL_RETURN_IF_ERROR(files::WriteAtomically(config, ConfigText(answers_)));
    ABSL_RETURN_IF_ERROR(files::WriteAtomically(
        unit, UnitText(files::ProgramFolder() / "tollbox", folder, UserName()), 0644));
    ABSL_ASSIGN_OR_RETURN(const json::Value made, MakeKeys(config, folder / "data"));
    if (installs_gvisor) {
      console.EndProgress();
      console.Note("==> Installing the latest gVisor");
      ABSL_RETURN_IF_ERROR(InstallGvisor(folder / "gvisor"));
    }
    std::move(undo).Cancel();
    Report(folder, made, console);
    return absl::OkStatus();
  }

 private:
  std::string Fault() const {
    if (mode_ != "selling" && mode_ != "in-house") {
      return "say `tollbox init selling` or `tollbox init in-house`; to try Tollbox with test "
             "money, `tollbox up` needs no config";
    }
    const std::string& url = answers_.public_url;
    if (!url.empty() && (!IsUrl(url) || url.find_first_of("+?#@") != std::string::npos)) {
      return "--public-url must be a plain URL, such as https://tollbox.example";
    }
    if (!answers_.runsc.empty() && access(answers_.runsc.c_str(), X_OK) != 0) {
      return "--runsc must name gVisor's runsc program";
    }
    if (answers_.selling) return FaultInSelling(answers_);
    return answers_.pay_to.empty() && answers_.rpc_url.empty()
               ? ""
               : "in-house takes no payments, so --pay-to and --rpc-url do not go with it";
  }

  void Report(const fs::path& folder, const json::Value& made, Console& console) const {
    const auto word = [&](const char* name) {
      return ShellQuote((fs::path(folder_) / name).lexically_normal().string());
    };
    std::string text = absl::StrCat("Config       ", word("tollbox.yaml"), "\nUnit         ",
                                    word("tollbox.service"), "\nKeys         ", word("data/keys"),
                                    " (back them up)\nLog's key    ", made["logKey"].Text(), "\n");
    if (answers_.selling) {
      absl::StrAppend(&text, "Gas wallet   ", made["gasAddress"].Text(),
                      " (send it a little ether on ", answers_.network, ")\n");
    }
    absl::SubstituteAndAppend(&text, kNextSteps, word("tollbox.yaml"), word("data"),
                              word("tollbox.service"));
    console.Result(json::Object{{"mode", mode_},
                                {"config", (folder / "tollbox.yaml").string()},
                                {"unit", (folder / "tollbox.service").string()},
                                {"data", (folder / "data").string()},
                                {"logKey", made["logKey"]},
                                {"gasAddress", made["gasAddress"]}},
                   text);
  }

  std::string mode_;
  std::string folder_ = ".";
  Answers answers_ = {.listen = "127.0.0.1:8402", .network = "base"};
};

}  // namespace

void AddInit(Commands& all) { AddCommands<Init>(all); }

}  // namespace tollbox::cli
