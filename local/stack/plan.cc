#include "local/stack/plan.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include "common/config/config.h"
#include "common/files/files.h"
#include "common/service/service.h"
#include "libs/evm/signature.h"
#include "libs/json/json.h"
#include "libs/tlog/keys.h"

namespace tollbox::local {
namespace {

constexpr absl::Duration kTimeToSaveSessions = absl::Minutes(2);

std::string Loopback(int port) { return absl::StrCat("127.0.0.1:", port); }

// Where a client on this machine reaches a server that listens on `listen`.
std::string Reachable(std::string_view listen) {
  if (listen.starts_with("0.0.0.0:")) return absl::StrCat("127.0.0.1", listen.substr(7));
  return absl::StrReplaceAll(listen, {{"[::]", "[::1]"}});
}

bool IsLoopback(std::string_view listen) {
  return listen.starts_with("127.") || listen.starts_with("localhost:") ||
         listen.starts_with("[::1]");
}

json::Value Addresses(const config::Section& root) {
  const config::Section gateway = root.Child("gateway");
  json::Value metrics;
  for (const std::string_view service : kServices) {
    const std::string listen = root.Child(service).Text("metrics_listen", "");
    if (!listen.empty()) metrics.Set(service, "http://" + Reachable(listen) + "/metrics");
  }
  const std::string door = Reachable(gateway.Text("listen", ""));
  // A certificate is good for its own name only.
  const std::string url =
      gateway.Has("tls") ? gateway.Text("public_url", "https://" + door) : "http://" + door;
  return json::Object{{"gatewayUrl", absl::StripSuffix(url, "/")},
                      {"grpcAddress", Reachable(gateway.Text("grpc_listen", ""))},
                      {"adminAddress", Reachable(gateway.Text("admin_listen", ""))},
                      {"metricsUrls", metrics}};
}

// What points E2B's SDKs at the stack. Some of them insist on that prefix for a key.
json::Value E2bVariables(const json::Value& stack) {
  std::string key(stack["internalApiKey"].Text());
  if (key.starts_with("tb_")) key.replace(0, 2, "e2b");
  return json::Object{{"E2B_API_URL", stack["gatewayUrl"]},
                      {"E2B_SANDBOX_URL", stack["gatewayUrl"]},
                      {"E2B_API_KEY", key}};
}

std::string LogVerifierKey(const config::Section& ledger) {
  const auto key = tlog::SignerKey::Parse(ledger.Secret("log_key").value_or(""));
  if (key.ok()) return key->verifier().ToString();
  ledger.Reject("log_key_file", absl::StrCat("is not usable: ", key.status().message()));
  return "";
}

evm::Address GasWallet(const config::Section& payment) {
  const auto key = evm::PrivateKey::Parse(payment.Secret("gas_key").value_or(""));
  if (key) return key->address();
  payment.Reject("gas_key_file", "must hold a private key of 64 hex digits");
  return {};
}

// The local chain's delegation contracts are not where the real ones are.
json::Value AllowanceDefaults(const json::Value& delegation) {
  json::Object contracts = {{"DelegationManager", delegation["DelegationManager"]}};
  for (const char* name : {"ERC20PeriodTransferEnforcer", "ValueLteEnforcer", "TimestampEnforcer",
                           "NonceEnforcer", "RedeemerEnforcer", "AllowedCalldataEnforcer"}) {
    contracts.emplace_back(name, delegation["caveatEnforcers"][name]);
  }
  return json::Object{{"contracts", std::move(contracts)}};
}

}  // namespace

absl::StatusOr<Plan> Plan::Make(const Settings& settings, const DataFolder& folder) {
  Plan plan;
  plan.config_files_ = {folder.run() / "defaults.yaml"};
  if (settings.config) plan.config_files_.push_back(*settings.config);
  if (settings.policy) plan.SetDefault("iam", "policy_file", settings.policy->string());
  plan.description_.Set("mode", ModeName(settings.mode));
  plan.description_.Set("cli", (files::ProgramFolder() / "tollbox").string());

  ABSL_RETURN_IF_ERROR(plan.PlanAddresses(settings, folder));
  ABSL_RETURN_IF_ERROR(plan.PlanKeys(settings, folder));
  ABSL_RETURN_IF_ERROR(plan.PlanDatabase(settings, folder));
  plan.PlanSessions(settings, folder);
  if (settings.mode == Mode::kSelling) plan.PlanShop(settings, folder);
  if (settings.mode == Mode::kLocal) ABSL_RETURN_IF_ERROR(plan.PlanChain(settings, folder));
  ABSL_RETURN_IF_ERROR(plan.PlanMonitor(settings, folder));
  ABSL_RETURN_IF_ERROR(plan.WriteDefaults());
  ABSL_RETURN_IF_ERROR(plan.Describe());
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(
      folder.keys() / "log.pub", absl::StrCat(plan.description_["logKey"].Text(), "\n"), 0644));
  return plan;
}

absl::StatusOr<int> Plan::Reserve(int number) {
  ABSL_ASSIGN_OR_RETURN(Port port, Port::Reserve(number));
  return ports_.emplace_back(std::move(port)).number();
}

absl::StatusOr<int> Plan::ReserveRemembered(const std::filesystem::path& file) {
  int last = 0;
  // A port that this plan holds has no listener yet, so the kernel would give it a second time.
  if (absl::SimpleAtoi(files::Read(file).value_or(""), &last) &&
      !std::ranges::contains(ports_, last, &Port::number) && Reserve(last).value_or(-1) == last) {
    return last;
  }
  ABSL_ASSIGN_OR_RETURN(const int port, Reserve());
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(file, absl::StrCat(port, "\n")));
  return port;
}

void Plan::SetDefault(std::string_view service, std::string_view key, json::Value value) {
  json::Value section = defaults_[service];
  section.Set(key, std::move(value));
  defaults_.Set(service, std::move(section));
}

absl::Status Plan::PlanAddresses(const Settings& settings, const DataFolder& folder) {
  ABSL_ASSIGN_OR_RETURN(const int http, Reserve(settings.port));
  SetDefault("gateway", "listen", Loopback(http));
  for (const std::string_view key : {"grpc_listen", "admin_listen"}) {
    ABSL_ASSIGN_OR_RETURN(const int port,
                          ReserveRemembered(folder.run() / absl::StrCat(key, ".port")));
    SetDefault("gateway", key, Loopback(port));
  }
  for (const std::string_view service : kServices) {
    ABSL_ASSIGN_OR_RETURN(const int port, Reserve());
    SetDefault(service, "metrics_listen", Loopback(port));
    if (service == "gateway") continue;
    SetDefault(service, "listen", folder.SocketAddress(service));
    SetDefault("gateway", absl::StrCat(service, "_address"), folder.SocketAddress(service));
  }
  SetDefault("payment", "ledger_address", folder.SocketAddress("ledger"));
  return absl::OkStatus();
}

absl::Status Plan::PlanKeys(const Settings& settings, const DataFolder& folder) {
  const auto file = [&](std::string_view name) { return (folder.keys() / name).string(); };
  ABSL_ASSIGN_OR_RETURN(const auto log_key, tlog::SignerKey::Generate(settings.log_origin));
  ABSL_RETURN_IF_ERROR(folder.Key("log.key", [&] { return log_key.ToSecretString(); }).status());
  SetDefault("ledger", "log_key_file", file("log.key"));
  SetDefault("ledger", "checkpoint_file", (folder.path() / "checkpoint").string());

  json::Value api_keys;
  for (const std::string name : {"internal", "admin"}) {
    ABSL_RETURN_IF_ERROR(folder.Key(name + ".key", [] { return "tb_" + RandomToken(); }).status());
    api_keys.Set(name, json::Object{{"key_file", file(name + ".key")},
                                    {"billing", "internal"},
                                    {"admin", name == "admin"}});
  }
  SetDefault("iam", "keys", api_keys);

  if (settings.mode == Mode::kInHouse || settings.facilitated) return absl::OkStatus();
  SetDefault("payment", "gas_key_file", file("gas.key"));
  return folder.Key("gas.key", [] { return "0x" + RandomToken() + RandomToken(); }).status();
}

absl::Status Plan::PlanDatabase(const Settings& settings, const DataFolder& folder) {
  std::optional<std::string> url = settings.database_url;
  if (settings.private_database) {
    ABSL_ASSIGN_OR_RETURN(const int port, Reserve());
    ABSL_ASSIGN_OR_RETURN(const std::string password, folder.Key("postgres.key", RandomToken));
    postgres_ = {.cluster = folder.path() / "postgres", .port = port, .password = password};
    url = postgres_->Url();
  }
  if (!url) return absl::OkStatus();
  for (const std::string_view service : kServicesWithDatabase) {
    SetDefault(service, "database_url", *url);
  }
  return absl::OkStatus();
}

void Plan::PlanSessions(const Settings& settings, const DataFolder& folder) {
  // The gateway makes it, unless the operator names a bucket.
  SetDefault("gateway", "store", json::Object{{"folder", (folder.path() / "store").string()}});
  SetDefault("gateway", "pause_sessions_on_stop", true);
  if (settings.mode == Mode::kLocal) {
    SetDefault("gateway", "ports", json::Object{{"domain", "localhost"}});
  }
  SetDefault("executor", "disk_folder", (folder.path() / "disks").string());
}

void Plan::PlanShop(const Settings& settings, const DataFolder& folder) {
  const std::string prefix = settings.network + " ";
  std::string record = files::Read(folder.selling_since()).value_or("");
  if (!record.starts_with(prefix)) {
    record = opening_ = prefix + absl::FormatTime("%Y-%m-%d\n", absl::Now(), absl::UTCTimeZone());
  }
  SetDefault("executor", "selling_since",
             absl::StripAsciiWhitespace(absl::StripPrefix(record, prefix)));
}

absl::Status Plan::RecordOpening(const DataFolder& folder) const {
  if (opening_.empty()) return absl::OkStatus();
  return files::WriteAtomically(folder.selling_since(), opening_);
}

absl::Status Plan::PlanChain(const Settings& settings, const DataFolder& folder) {
  ABSL_ASSIGN_OR_RETURN(const json::Value built, ReadChainDescription());
  ABSL_ASSIGN_OR_RETURN(const int port, Reserve(settings.rpc_port));
  chain_ = {.anvil = settings.anvil,
            .folder = folder.path() / "chain",
            .port = port,
            .chain_id = built["chainId"].AsInteger().value_or(0)};
  description_.Set("rpcUrl", chain_->Url());
  for (const char* name : {"chainId", "usdc", "payerKey", "delegation"}) {
    description_.Set(name, built[name]);
  }

  SetDefault("payment", "pay_to", built["payTo"]);
  SetDefault("payment", "network", "base-sepolia");
  SetDefault("payment", "rpc_url", chain_->Url());
  SetDefault("payment", "allow_test_keys", true);
  SetDefault("payment", "allowances", AllowanceDefaults(built["delegation"]));
  SetDefault("executor", "require_cgroups", false);
  return absl::OkStatus();
}

absl::Status Plan::PlanMonitor(const Settings& settings, const DataFolder& folder) {
  if (!settings.prometheus) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const int port, Reserve(settings.monitor_port));
  prometheus_ = {
      .program = *settings.prometheus, .folder = folder.path() / "prometheus", .port = port};
  description_.Set("prometheusUrl", prometheus_->Url());
  description_.Set("graphsUrl", prometheus_->GraphsUrl());
  return absl::OkStatus();
}

absl::Status Plan::SetChainInstance(std::string_view id) {
  SetDefault("payment", "chain_instance", id);
  return WriteDefaults();
}

absl::Status Plan::WriteDefaults() const {
  // JSON is YAML, and needs no rules of its own for quoting a path.
  return files::WriteAtomically(
      config_files_.front(),
      absl::StrCat("# `tollbox up` writes this at each start. Override keys in a --config file.\n",
                   json::WritePretty(defaults_), "\n"));
}

absl::Status Plan::Describe() {
  ABSL_ASSIGN_OR_RETURN(const config::Section root, config::Section::Load(config_files_));
  exposed_ = !IsLoopback(root.Child("gateway").Text("listen", ""));
  for (const std::string_view service : kServices) {
    const config::Section section = root.Child(service);
    drain_times_[service] = section.Duration("drain_delay", absl::ZeroDuration()) +
                            section.Duration("drain_timeout", service::kDrainTimeout);
  }
  if (root.Child("gateway").Flag("pause_sessions_on_stop", false)) {
    drain_times_["gateway"] += kTimeToSaveSessions;
  }
  drain_sessions_ = root.Child("executor").Duration("drain_sessions", absl::ZeroDuration());
  const json::Value addresses = Addresses(root);
  for (const auto& [name, value] : *addresses.AsObject()) description_.Set(name, value);

  const config::Section ledger = root.Child("ledger");
  const config::Section keys = root.Child("iam").Child("keys");
  description_.Set("databaseUrl", ledger.TextOrSecret("database_url").value_or(""));
  description_.Set("logKey", LogVerifierKey(ledger));
  description_.Set("internalApiKey", keys.Child("internal").Secret("key").value_or(""));
  description_.Set("e2b", E2bVariables(description_));
  description_.Set("adminApiKey", keys.Child("admin").Secret("key").value_or(""));

  if (root.Flag("payments", true)) {
    const config::Section payment = root.Child("payment");
    description_.Set("payTo", payment.Text("pay_to", ""));
    if (!payment.Has("facilitator")) {
      const evm::Address gas_wallet = GasWallet(payment);
      if (chain_) chain_->gas_wallet = gas_wallet;
      description_.Set("gasAddress", gas_wallet.ToString());
    }
  }
  for (const std::string& section : root.Keys()) root.Ignore(section);
  return root.Finish();
}

}  // namespace tollbox::local
