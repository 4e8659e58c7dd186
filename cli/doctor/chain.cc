#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include "cli/doctor/checks.h"
#include "libs/evm/usdc.h"

namespace tollbox::cli::doctor {
namespace {

// What payment-svc wants in hand before it takes a payment: gas for 64, at twice the base fee.
constexpr double kReserveGas = 64 * 100'000;
constexpr absl::Duration kStaleHead = absl::Minutes(2);

// No message names a node's URL, which may hold a secret.
struct Node {
  absl::StatusOr<json::Value> Ask(std::string_view method, json::Array parameters) const {
    const json::Value call = json::Object{
        {"jsonrpc", "2.0"}, {"id", 1}, {"method", method}, {"params", std::move(parameters)}};
    ABSL_ASSIGN_OR_RETURN(const http_client::Response reply,
                          http_client::Send({.method = "POST",
                                             .url = url,
                                             .headers = {{"Content-Type", "application/json"}},
                                             .body = json::Write(call)}));
    const json::Value result = json::Parse(reply.body).value_or(nullptr)["result"];
    if (!result.IsNull()) return result;
    return absl::UnavailableError(
        absl::StrCat("HTTP ", reply.status, " and no result for ", method));
  }

  std::string name;
  std::string url;
};

int64_t NumberIn(const json::Value& quantity) {
  return evm::Word::ParseQuantity(quantity.Text()).value_or(evm::Word()).Saturated();
}

double EtherIn(const json::Value& quantity) {
  const evm::Word wei = evm::Word::ParseQuantity(quantity.Text()).value_or(evm::Word());
  double number = 0;
  for (const char byte : wei.bytes()) number = 256 * number + static_cast<unsigned char>(byte);
  return number / 1e18;
}

struct Wanted {
  evm::Network network;
  std::string token;
  // The local chain makes a block only when it has something to put in it.
  bool keeps_time = true;
};

// Gives the newest block, or null after a failure that it has reported.
absl::StatusOr<json::Value> CheckNode(const Node& node, const Wanted& wanted, Report& report) {
  ABSL_ASSIGN_OR_RETURN(const json::Value id, node.Ask("eth_chainId", {}));
  if (std::cmp_not_equal(NumberIn(id), wanted.network.usdc.chain_id)) {
    report.Fail("chain",
                absl::StrCat(node.name, " serves chain ", NumberIn(id), ", but ",
                             wanted.network.name, " is chain ", wanted.network.usdc.chain_id),
                "Change payment.rpc_url or payment.network.");
    return nullptr;
  }
  ABSL_ASSIGN_OR_RETURN(const json::Value code, node.Ask("eth_getCode", {wanted.token, "latest"}));
  if (code.Text() == "0x") {
    report.Fail("chain", absl::StrCat(node.name, " has no token at ", wanted.token),
                "Correct payment.token.address, or wait for the node to catch up.");
    return nullptr;
  }
  ABSL_ASSIGN_OR_RETURN(json::Value head, node.Ask("eth_getBlockByNumber", {"latest", false}));
  const absl::Duration age = absl::Now() - absl::FromUnixSeconds(NumberIn(head["timestamp"]));
  const std::string place = absl::StrCat(node.name, " is on ", wanted.network.name, " at block ",
                                         NumberIn(head["number"]));
  if (wanted.keeps_time && absl::AbsDuration(age) > kStaleHead) {
    report.Warn(
        "chain", absl::StrCat(place, ", ", absl::ToInt64Seconds(age), " s from our clock"),
        "Use a node that is in step, and set this machine's clock: payments expire by both.");
  } else {
    report.Pass("chain", place);
  }
  return head;
}

void CheckGas(const Node& node, const json::Value& head, const std::string& wallet,
              Report& report) {
  const absl::StatusOr<json::Value> balance = node.Ask("eth_getBalance", {wallet, "latest"});
  if (!balance.ok()) {
    return report.Fail("gas", balance.status().message(), "Check the node in payment.rpc_url.");
  }
  const double needed = kReserveGas * 2 * EtherIn(head["baseFeePerGas"]);
  const std::string holds = absl::StrFormat("%s holds %g ether", wallet, EtherIn(*balance));
  if (EtherIn(*balance) > needed) return report.Pass("gas", holds);
  report.Fail("gas", holds + ", so payments are refused",
              absl::StrFormat("Send it ether. At today's fees it needs more than %.2g.", needed));
}

std::vector<Node> NodesOf(const Installation& installation) {
  if (installation.settings().mode == local::Mode::kLocal) {
    return {{"the local chain", std::string(installation.running()["rpcUrl"].Text())}};
  }
  const std::vector<std::string> urls =
      absl::StrSplit(installation.config().Child("payment").TextOrSecret("rpc_url").value_or(""),
                     absl::ByAnyChar(", \r\n"), absl::SkipEmpty());
  std::vector<Node> nodes;
  for (const std::string& url : urls) {
    nodes.push_back({urls.size() == 1 ? "the node" : absl::StrCat("node ", nodes.size() + 1), url});
  }
  return nodes;
}

}  // namespace

void CheckChain(const Installation& installation, Report& report) {
  const local::Mode mode = installation.settings().mode;
  if (mode == local::Mode::kInHouse) return report.Pass("chain", "none is needed in-house");
  if (mode == local::Mode::kLocal && installation.running().IsNull()) {
    return report.Pass("chain", "a local one starts with the stack");
  }
  const config::Section payment = installation.config().Child("payment");
  const evm::Network* network = evm::FindNetwork(payment.Text("network", ""));
  // The check of the config has said so.
  if (network == nullptr) return;
  const Wanted wanted = {*network,
                         payment.Child("token").Text("address", network->usdc.contract.ToString()),
                         mode == local::Mode::kSelling};

  std::optional<std::string> gas_wallet = installation.GasAddress();
  if (!gas_wallet && !payment.Has("facilitator")) {
    report.Warn("gas", "the gas wallet's key is not in " + installation.data().string(),
                "Give the --data of `tollbox init`, or start once and fund the wallet it names.");
  }
  for (const Node& node : NodesOf(installation)) {
    const absl::StatusOr<json::Value> head = CheckNode(node, wanted, report);
    if (!head.ok()) {
      report.Fail("chain", absl::StrCat(node.name, " does not answer: ", head.status().message()),
                  "Check payment.rpc_url, and that this machine can reach it.");
    } else if (!head->IsNull() && gas_wallet) {
      CheckGas(node, *head, *std::exchange(gas_wallet, std::nullopt), report);
    }
  }
}

}  // namespace tollbox::cli::doctor
