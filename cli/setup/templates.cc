#include "cli/setup/templates.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>

#include "libs/json/json.h"

namespace tollbox::cli {
namespace {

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

executor:
  # gvisor has a kernel of its own, for strangers' code. namespaces is faster, and shares the host's.
  launcher: $2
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

}  // namespace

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
                             : "#log_origin: tollbox.example/log"));
}

std::string UnitText(const std::filesystem::path& program, const std::filesystem::path& folder,
                     const std::string& user) {
  return absl::Substitute(kUnit, user, UnitWord(program, "$"), UnitWord(folder / "tollbox.yaml"),
                          UnitWord(folder / "data"));
}

}  // namespace tollbox::cli
