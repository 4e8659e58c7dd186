#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/substitute.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <future>
#include <stop_token>
#include <string>

#include "cli/client/receipt.h"
#include "cli/commands/commands.h"
#include "cli/framework/console.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "libs/json/value.h"
#include "local/stack/stack.h"
#include "local/supervisor/delegation.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

// What a newcomer is shown. Here and below, `stack` is the content of local.json.

constexpr char kFirstCommand[] = "python3 -c 'print(6 * 7)'";
// It is test money, so whatever price the operator set will do.
constexpr int64_t kFirstCallCap = 1'000'000'000;

absl::StatusOr<std::string> PayAndVerify(const json::Value& stack, absl::Duration patience,
                                         const std::stop_token& stop) {
  const Gateway gateway = {.url = std::string(stack["gatewayUrl"].Text()),
                           .wallet = evm::PrivateKey::Parse(stack["payerKey"].Text()),
                           .cap = kFirstCallCap,
                           .patience = patience};
  const json::Value request = json::Object{{"command", kFirstCommand}};
  ABSL_ASSIGN_OR_RETURN(const Reply reply,
                        gateway.Send({.method = "POST",
                                      .route = "/exec",
                                      .body = json::Write(request),
                                      .idempotency_key = crypto::RandomUuid(),
                                      .cancelled = [&] { return stop.stop_requested(); }}));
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
  # Point E2B's SDKs here
  export E2B_API_URL=$2 E2B_SANDBOX_URL=$2 E2B_API_KEY=$$(sed s/^tb_/e2b_/ $3)
)sh",
      PathWord(stack["cli"].Text()), folder == "./data" ? "" : " --data " + folder,
      stack["gatewayUrl"].Text(), PathWord(data / "keys/internal.key"),
      local ? "Pay for a job from the test wallet" : "Run a job with the internal key",
      crypto::RandomUuid(), crypto::RandomUuid());
}

// Pays for a job from the test wallet and verifies its receipt. Says how that went.
std::string MakeFirstCall(const json::Value& stack, absl::Duration patience,
                          const std::stop_token& stop) {
  const absl::StatusOr<std::string> story = PayAndVerify(stack, patience, stop);
  if (story.ok()) return *story;
  return absl::StrCat("WARNING: the first paid call failed: ", story.status().message());
}

// Where the stack is, and commands to try. It holds no secret.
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

constexpr char kUpExamples[] = R"(  tollbox up
  tollbox up --port 9000 --data /tmp/second
  tollbox up --config tollbox.yaml --policy policy.json)";

class Up final : public Command {
 public:
  Usage Describe() override {
    return {"up",
            "Run Tollbox on this machine, until Ctrl-C",
            {{"--port", "N", &port_, "The HTTP port, or 0 for any free one [8402]"},
             {"--data", "DIR", &data_, "Where keys, the database and logs are kept"},
             {"--config", "FILE", &config_, "YAML that overrides the defaults, and sets the mode"},
             {"--policy", "FILE", &policy_, "What callers may run [all is allowed]"},
             {"--monitor", "", &monitor_, "Also run Prometheus, with graphs and alerts"}},
            kUpExamples};
  }

  absl::Status Run(Console& console) override {
    // A reader that goes away, such as `head`, must not take the stack with it.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    const auto cgroup = local::TakeDelegatedCgroup();
    console.Doing("Starting");
    const absl::Status status = Serve(console);
    if (!absl::IsCancelled(status)) return status;
    console.Note("==> Stopped");
    return absl::OkStatus();
  }

 private:
  absl::Status Serve(Console& console) const {
    const local::Say say = [&](std::string_view text) { console.Note(absl::StrCat("==> ", text)); };
    const local::Flags flags = {
        .port = port_, .data = data_, .config = config_, .policy = policy_, .monitor = monitor_};
    // Declared first, so that the stack stops, and ends the call, before this waits for it.
    std::future<std::string> first_call;
    std::stop_source retries;
    const absl::Cleanup end_retries = [&] { retries.request_stop(); };
    const absl::Time began = absl::Now();
    ABSL_ASSIGN_OR_RETURN(const auto stack, local::Stack::Start(flags, say));

    if (stack->settings().mode == local::Mode::kLocal && stack->settings().first_call) {
      // A machine that was slow to start is slow to answer too.
      const absl::Duration patience = std::max(absl::Seconds(5), absl::Now() - began);
      first_call = std::async(std::launch::async, MakeFirstCall, stack->description(), patience,
                              retries.get_token());
      ABSL_RETURN_IF_ERROR(stack->RunUntil([&] {
        return first_call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      }));
      say(first_call.get());
    }
    console.EndProgress();
    const json::Value& about = stack->description();
    const std::filesystem::path& folder = stack->folder().path();
    return stack->Serve([&] {
      console.Result(json::Object{{"mode", about["mode"]},
                                  {"gatewayUrl", about["gatewayUrl"]},
                                  {"localJson", (folder / "local.json").string()}},
                     Welcome(about, folder));
    });
  }

  std::optional<int> port_;
  std::string data_ = "./data";
  std::optional<std::string> config_, policy_;
  bool monitor_ = false;
};

}  // namespace

void AddUp(Commands& all) { AddCommands<Up>(all); }

}  // namespace tollbox::cli
