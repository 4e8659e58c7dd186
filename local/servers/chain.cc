#include "local/servers/chain.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/files/files.h"
#include "common/http_client/http_client.h"
#include "libs/json/json.h"
#include "local/supervisor/data_folder.h"

namespace tollbox::local {
namespace {

namespace fs = std::filesystem;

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

absl::Status Ask(const Chain& chain, std::string_view method, json::Array parameters) {
  const json::Value call = json::Object{
      {"jsonrpc", "2.0"}, {"id", 1}, {"method", method}, {"params", std::move(parameters)}};
  ABSL_ASSIGN_OR_RETURN(const http_client::Response reply,
                        http_client::Send({.method = "POST",
                                           .url = chain.Url(),
                                           .headers = {{"Content-Type", "application/json"}},
                                           .body = json::Write(call),
                                           .timeout = absl::Seconds(2)}));
  ABSL_ASSIGN_OR_RETURN(const json::Value answer, json::Parse(reply.body));
  return answer["error"].IsNull() ? absl::OkStatus() : absl::UnavailableError(reply.body);
}

absl::Status FundGasWallet(const Chain& chain) {
  const std::string wallet = chain.gas_wallet.ToString();
  ABSL_RETURN_IF_ERROR(Ask(chain, "anvil_setBalance", {wallet, kThousandEther}));
  ABSL_ASSIGN_OR_RETURN(const json::Value built, ReadChainDescription());
  return Ask(chain, "anvil_dealERC20", {wallet, built["usdc"], kThousandDollars});
}

// From here on the chain moves, and the saved state is out of date.
absl::Status GoLive(const Chain& chain) {
  ABSL_RETURN_IF_ERROR(FundGasWallet(chain));
  std::error_code error;
  fs::remove(chain.folder / kSavedState, error);
  return absl::ErrnoToStatus(error.value(), "cannot remove the chain's saved state");
}

void KeepDump(const Chain& chain, process::Exit exit) {
  // If this fails there is no saved state, and the next start says so.
  std::error_code ignored;
  if (exit.ok()) fs::rename(chain.folder / kDump, chain.folder / kSavedState, ignored);
}

}  // namespace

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
          .probe = [chain = *this] { return GoLive(chain); },
          .on_exit = [chain = *this](process::Exit exit) { KeepDump(chain, exit); }};
}

}  // namespace tollbox::local
