#include "cli/setup/welcome.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/substitute.h>

#include "cli/client/receipt.h"
#include "cli/framework/console.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kFirstCommand[] = "python3 -c 'print(6 * 7)'";
// It is test money, so whatever price the operator set will do.
constexpr int64_t kFirstCallCap = 1'000'000'000;

absl::StatusOr<std::string> PayAndVerify(const json::Value& stack) {
  const Gateway gateway = {.url = std::string(stack["gatewayUrl"].Text()),
                           .wallet = evm::PrivateKey::Parse(stack["payerKey"].Text()),
                           .cap = kFirstCallCap,
                           .patience = absl::Seconds(5)};
  const json::Value request = json::Object{{"command", kFirstCommand}};
  ABSL_ASSIGN_OR_RETURN(const Reply reply, gateway.Send({.method = "POST",
                                                         .route = "/exec",
                                                         .body = json::Write(request),
                                                         .idempotency_key = crypto::RandomUuid()}));
  if (reply.status == 403 || reply.status == 429) {
    return "The policy does not allow a first call, so none was made: " + reply.Problem();
  }
  if (!reply.ok()) return absl::UnavailableError(reply.Problem());
  if (reply.json["success"].AsBool() != true) return absl::InternalError(reply.body);

  ABSL_ASSIGN_OR_RETURN(const auto key, tlog::VerifierKey::Parse(stack["logKey"].Text()));
  ABSL_ASSIGN_OR_RETURN(const auto proved, ProveExchange(gateway, request, reply.json, key));
  return absl::StrCat("Paid $", evm::FormatDollars(reply.payment ? reply.payment->amount : 0),
                      " in test USDC to run ", kFirstCommand, ", and got ",
                      absl::StripAsciiWhitespace(reply.json["stdout"].Text()),
                      "\n    Verified its receipt, ", proved.proof_hash);
}

// As short as it can be from the working directory.
std::string PathWord(const fs::path& path) {
  std::error_code error;
  const fs::path relative = path.lexically_relative(fs::current_path(error));
  const bool inside = !relative.empty() && *relative.begin() != "..";
  return ShellQuote((inside ? "." / relative : path).string());
}

std::string Examples(const json::Value& stack, const fs::path& data) {
  const std::string folder = PathWord(data);
  const bool local = !stack["payerKey"].IsNull();
  return absl::Substitute(
      R"sh(  # $4
  $0 call exec '{"command": "uname -a"}'$1 --idempotency-key $5 --save job.json
  # Check the receipt
  $0 verify job.json$1
  # Use plain HTTP, with the internal key
  curl $2/exec -H "X-API-Key: $$(cat $3)" -H 'Idempotency-Key: $6' -d '{"command": "echo hi"}'
)sh",
      PathWord(stack["cli"].Text()), folder == "./data" ? "" : " --data " + folder,
      stack["gatewayUrl"].Text(), PathWord(data / "keys/internal.key"),
      local ? "Pay for a job from the test wallet" : "Run a job with the internal key",
      crypto::RandomUuid(), crypto::RandomUuid());
}

}  // namespace

std::string MakeFirstCall(const json::Value& stack) {
  const absl::StatusOr<std::string> story = PayAndVerify(stack);
  if (story.ok()) return *story;
  return absl::StrCat("WARNING: the first paid call failed: ", story.status().message());
}

std::string Welcome(const json::Value& stack, const fs::path& data) {
  std::string text = absl::StrCat("\nTollbox is serving in ", stack["mode"].Text(), " mode at ",
                                  stack["gatewayUrl"].Text(), "\n\n");
  if (stack["mode"].Text() == "selling") {
    absl::StrAppend(&text, "  Paid to      ", stack["payTo"].Text(), "\n");
    if (const std::string* gas = stack["gasAddress"].AsString()) {
      absl::StrAppend(&text, "  Gas wallet   ", *gas, " (it needs ether to settle payments)\n");
    }
  }
  if (const std::string* graphs = stack["graphsUrl"].AsString()) {
    absl::StrAppend(&text, "  Graphs       ", *graphs, "\n");
  }
  absl::StrAppend(&text, "  Log's key    ", stack["logKey"].Text(), "\n  Ports, keys  ",
                  PathWord(data / "local.json"), "\n  Logs         ", PathWord(data / "logs"),
                  "\n\nTry, in another terminal:\n\n", Examples(stack, data), "\nCtrl-C stops it.");
  return text;
}

}  // namespace tollbox::cli
