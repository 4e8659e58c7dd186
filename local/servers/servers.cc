#include "local/servers/servers.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <libpq-fe.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "common/files/files.h"
#include "common/http_client/http_client.h"
#include "libs/json/json.h"
#include "local/supervisor/data_folder.h"

namespace tollbox::local {
namespace {

namespace fs = std::filesystem;
using json::Array;
using json::Object;

absl::StatusOr<process::Command> Tool(std::string_view name, const fs::path& cluster) {
  const fs::path link = files::ProgramFolder().parent_path() / "libexec/postgres";
  std::error_code error;
  const fs::path prefix = fs::canonical(link, error);
  if (error) return absl::ErrnoToStatus(error.value(), "PostgreSQL is not at " + link.string());
  // GMT is the one zone that it knows without files, which an installed tree does not have.
  return process::Command{
      .argv = {prefix / "bin" / name, "-D", cluster},
      .environment = {"LC_ALL=C", "TZ=GMT"},
      .working_directory = "/",
      .own_session = true,
      .parent_death_signal = SIGKILL,
      .unprivileged = process::Unprivileged{.reachable = {prefix, prefix / "lib", cluster}}};
}

// A file that only the processes we hand it to can read.
absl::StatusOr<UniqueFd> MemoryFile(std::string_view content) {
  UniqueFd file(memfd_create("tollbox", MFD_CLOEXEC));
  if (file.valid() && write(file.get(), content.data(), content.size()) == std::ssize(content)) {
    return file;
  }
  return absl::ErrnoToStatus(errno, "cannot make a file in memory");
}

absl::Status RunInitdb(const Postgres& server, const fs::path& cluster) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd password, MemoryFile(server.password));
  ABSL_ASSIGN_OR_RETURN(const UniqueFd errors, MemoryFile(""));
  ABSL_ASSIGN_OR_RETURN(process::Command command, Tool("initdb", cluster));
  command.argv.insert(command.argv.end(),
                      {"--username=tollbox", "--pwfile=/proc/self/fd/3", "--auth=scram-sha-256",
                       "--encoding=UTF8", "--no-locale"});
  // The password is random, so stretching it guards nothing. It would be most of what a connection
  // costs, and on a slow machine the services' first ones would all time out together.
  command.argv.emplace_back("--set=scram_iterations=1");
  if (server.disposable) command.argv.emplace_back("--no-sync");
  command.descriptors = {{STDERR_FILENO, errors.get()}, {3, password.get()}};
  ABSL_ASSIGN_OR_RETURN(process::Child initdb, process::Child::Start(command));
  const process::Exit exit = initdb.Wait();
  if (exit.ok()) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("initdb ended with ", exit.ToString(), ": ",
                   files::Read(absl::StrCat("/proc/self/fd/", errors.get())).value_or("")));
}

// Works under another name, so that a crash leaves no half-made cluster.
absl::Status CreateCluster(const Postgres& server) {
  const fs::path draft = server.cluster.string() + ".new";
  std::error_code error;
  fs::remove_all(draft, error);
  ABSL_RETURN_IF_ERROR(MakePrivateFolder(draft));
  if (process::IsRoot() && lchown(draft.c_str(), process::kNobody, process::kNobody) != 0) {
    return absl::ErrnoToStatus(errno, "cannot give the user nobody " + draft.string());
  }
  ABSL_RETURN_IF_ERROR(RunInitdb(server, draft));
  fs::rename(draft, server.cluster, error);
  return absl::ErrnoToStatus(error.value(), "cannot make " + server.cluster.string());
}

absl::StatusOr<process::Command> Prepare(const Postgres& server) {
  std::error_code error;
  if (!fs::exists(server.cluster, error)) ABSL_RETURN_IF_ERROR(CreateCluster(server));
  ABSL_ASSIGN_OR_RETURN(process::Command command, Tool("postgres", server.cluster));
  command.argv.insert(command.argv.end(),
                      {absl::StrCat("--port=", server.port), "--listen_addresses=127.0.0.1",
                       "--unix_socket_directories=", "--max_connections=200"});
  if (server.disposable) command.argv.emplace_back("--fsync=off");
  return command;
}

absl::Status Ping(const std::string& url, absl::Duration timeout) {
  const std::string timed = absl::StrCat(url, "&connect_timeout=", absl::ToInt64Seconds(timeout));
  return PQping(timed.c_str()) == PQPING_OK ? absl::OkStatus()
                                            : absl::UnavailableError("it takes no connections");
}

// Exists only while it holds all that the instance ever did.
constexpr char kSavedState[] = "state.json";
// What anvil writes as it stops. It may be cut short, so it counts only after exit code 0.
constexpr char kDump[] = "dump.json";
constexpr char kThousandEther[] = "0x3635c9adc5dea00000";
constexpr char kThousandDollars[] = "0x3b9aca00";

fs::path BuiltFile(std::string_view name) {
  return files::ProgramFolder().parent_path() / "share/chain" / name;
}

bool HasSavedState(const Chain& chain) {
  std::error_code error;
  return fs::exists(chain.folder / kSavedState, error);
}

absl::StatusOr<Chain::Instance> NextInstance(const Chain& chain) {
  ABSL_RETURN_IF_ERROR(MakePrivateFolder(chain.folder));
  const absl::StatusOr<std::string> last = files::Read(chain.folder / "instance");
  if (last.ok() && HasSavedState(chain)) return Chain::Instance{.id = *last};
  Chain::Instance fresh = {.id = RandomToken(), .replaces_another = last.ok()};
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(chain.folder / "instance", fresh.id));
  ABSL_ASSIGN_OR_RETURN(const std::string built, files::Read(BuiltFile("state.json")));
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(chain.folder / kSavedState, built));
  return fresh;
}

process::Command AnvilCommand(const Chain& chain) {
  return {.argv = {chain.anvil, "--host=127.0.0.1", absl::StrCat("--port=", chain.port),
                   absl::StrCat("--chain-id=", chain.chain_id),
                   absl::StrCat("--load-state=", kSavedState), absl::StrCat("--dump-state=", kDump),
                   // Balances are read at recent blocks. Older states would fill the disk.
                   "--prune-history=64", "--quiet"},
          .environment = {"HOME=" + chain.folder.string()},
          .working_directory = chain.folder};
}

absl::Status Ask(const Chain& chain, std::string_view method, json::Array parameters,
                 absl::Duration timeout) {
  const json::Value call = json::Object{
      {"jsonrpc", "2.0"}, {"id", 1}, {"method", method}, {"params", std::move(parameters)}};
  ABSL_ASSIGN_OR_RETURN(const http_client::Response reply,
                        http_client::Send({.method = "POST",
                                           .url = chain.Url(),
                                           .headers = {{"Content-Type", "application/json"}},
                                           .body = json::Write(call),
                                           .timeout = timeout}));
  ABSL_ASSIGN_OR_RETURN(const json::Value answer, json::Parse(reply.body));
  return answer["error"].IsNull() ? absl::OkStatus() : absl::UnavailableError(reply.body);
}

absl::Status FundGasWallet(const Chain& chain, absl::Duration timeout) {
  const std::string wallet = chain.gas_wallet.ToString();
  ABSL_RETURN_IF_ERROR(Ask(chain, "anvil_setBalance", {wallet, kThousandEther}, timeout));
  ABSL_ASSIGN_OR_RETURN(const json::Value built, ReadChainDescription());
  return Ask(chain, "anvil_dealERC20", {wallet, built["usdc"], kThousandDollars}, timeout);
}

// From here on the chain moves, and the saved state is out of date.
absl::Status GoLive(const Chain& chain, absl::Duration timeout) {
  ABSL_RETURN_IF_ERROR(FundGasWallet(chain, timeout));
  std::error_code error;
  fs::remove(chain.folder / kSavedState, error);
  return absl::ErrnoToStatus(error.value(), "cannot remove the chain's saved state");
}

void KeepDump(const Chain& chain, process::Exit exit) {
  // If this fails there is no saved state, and the next start says so.
  std::error_code ignored;
  if (exit.ok()) fs::rename(chain.folder / kDump, chain.folder / kSavedState, ignored);
}

std::filesystem::path Shipped() {
  return files::ProgramFolder().parent_path() / "share/monitoring";
}

json::Value Configuration(const json::Value& metrics_urls) {
  Array targets;
  for (const auto& [service, url] : *metrics_urls.AsObject()) {
    const std::string_view address =
        absl::StripSuffix(absl::StripPrefix(url.Text(), "http://"), "/metrics");
    // Ports change at each start, which would otherwise begin new series.
    const json::Value labels = Object{{"service", service}, {"instance", service}};
    targets.emplace_back(Object{{"targets", Array{address}}, {"labels", labels}});
  }
  const json::Value job = Object{{"job_name", "tollbox"}, {"static_configs", std::move(targets)}};
  return Object{{"global", Object{{"scrape_interval", "5s"}, {"evaluation_interval", "5s"}}},
                {"rule_files", Array{"rules.yaml"}},
                {"scrape_configs", Array{job}}};
}

absl::StatusOr<process::Command> Prepare(const Prometheus& server,
                                         const json::Value& metrics_urls) {
  ABSL_RETURN_IF_ERROR(MakePrivateFolder(server.folder));
  // Copied, since Prometheus would take a bracket in our own path for a pattern.
  ABSL_ASSIGN_OR_RETURN(const std::string rules, files::Read(Shipped() / "rules.yaml"));
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(server.folder / "rules.yaml", rules));
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(server.folder / "prometheus.yaml",
                                              json::WritePretty(Configuration(metrics_urls))));
  return process::Command{
      .argv = {server.program, "--config.file=prometheus.yaml", "--storage.tsdb.path=samples",
               "--storage.tsdb.retention.size=1GB",
               absl::StrCat("--web.listen-address=127.0.0.1:", server.port),
               "--web.external-url=" + server.Url(), "--web.user-assets=" + Shipped().string(),
               // By default any web page may read it.
               "--web.cors.origin=^$"},
      .working_directory = server.folder};
}

}  // namespace

absl::StatusOr<Port> Port::Reserve(int number) {
  UniqueFd held(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  sockaddr_in address = {.sin_family = AF_INET,
                         .sin_port = htons(number),
                         .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (held.valid() && setsockopt(held.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(held.get(), generic, size) == 0 && getsockname(held.get(), generic, &size) == 0) {
    return Port(ntohs(address.sin_port), std::move(held));
  }
  const int error = errno;
  if (error == EADDRINUSE) {
    return absl::FailedPreconditionError(
        absl::StrCat("port ", number, " is in use: stop what listens there, or choose another"));
  }
  return absl::ErrnoToStatus(error, absl::StrCat("cannot use port ", number));
}

std::string Postgres::Url() const {
  return absl::StrCat("postgresql://tollbox:", password, "@127.0.0.1:", port,
                      "/postgres?sslmode=disable");
}

Program Postgres::AsProgram() const {
  return {.name = "postgres",
          .prepare = [server = *this] { return Prepare(server); },
          .probe = std::bind_front(Ping, Url()),
          // PostgreSQL's "fast" and "immediate" shutdowns. Both also end its helper processes.
          .stop_signal = SIGINT,
          .orphan_signal = SIGQUIT};
}

absl::StatusOr<json::Value> ReadChainDescription() {
  ABSL_ASSIGN_OR_RETURN(const std::string text, files::Read(BuiltFile("chain.json")));
  return json::Parse(text);
}

std::string Chain::Url() const { return absl::StrCat("http://127.0.0.1:", port); }

Program Chain::AsProgram(std::function<absl::Status(const Instance&)> on_start) const {
  return {.name = "anvil",
          .prepare = [chain = *this,
                      on_start = std::move(on_start)]() -> absl::StatusOr<process::Command> {
            std::error_code ignored;
            fs::remove(chain.folder / kDump, ignored);
            ABSL_ASSIGN_OR_RETURN(const Instance instance, NextInstance(chain));
            ABSL_RETURN_IF_ERROR(on_start(instance));
            return AnvilCommand(chain);
          },
          .probe = std::bind_front(GoLive, *this),
          .on_exit = [chain = *this](process::Exit exit) { KeepDump(chain, exit); }};
}

std::string Prometheus::Url() const { return absl::StrCat("http://127.0.0.1:", port); }

std::string Prometheus::GraphsUrl() const { return Url() + "/user/graphs/"; }

Program Prometheus::AsProgram(json::Value metrics_urls) const {
  return {
      .name = "prometheus",
      .prepare = [server = *this, urls = std::move(metrics_urls)] { return Prepare(server, urls); },
      .probe = std::bind_front(CheckReady, Url() + "/-/ready")};
}

absl::Status CheckReady(std::string url, absl::Duration timeout) {
  ABSL_ASSIGN_OR_RETURN(const auto reply,
                        http_client::Send({.url = std::move(url), .timeout = timeout}));
  return reply.status == 200 ? absl::OkStatus() : absl::UnavailableError(reply.body);
}

}  // namespace tollbox::local
