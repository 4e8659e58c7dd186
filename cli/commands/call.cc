#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "cli/client/gateway.h"
#include "cli/client/receipt.h"
#include "cli/command.h"
#include "cli/connection.h"
#include "common/files/files.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "operations/catalog.h"

namespace tollbox::cli {
namespace {

constexpr char kExamples[] = R"(  tollbox call exec '{"command": "uname -a"}'
  tollbox call hash_generate '{"input": "hello"}' --simulate
  tollbox call tool_compute_sandbox '{"python_code": "result = 2**100"}'
  tollbox call sandbox.run '{"runtime": "node", "code": "console.log(6 * 7);"}'
  tollbox call exec @request.json --save job.json
  tollbox call /exec/tools
  tollbox call exec '{"command": "date"}' --url https://tollbox.example \
    --wallet-key-file wallet.key --max 0.01)";

absl::StatusOr<json::Value> ReadBody(const std::optional<std::string>& argument) {
  if (!argument) return json::Value();
  if (*argument == "-") return ReadJsonFile("/dev/stdin");
  if (argument->starts_with('@')) return ReadJsonFile(argument->substr(1));
  absl::StatusOr<json::Value> body = json::Parse(*argument);
  if (body.ok()) return body;
  return absl::InvalidArgumentError(
      absl::StrCat("the request is not JSON: ", body.status().message(),
                   R"(. Quote it whole, as in '{"command": "ls"}', or give @FILE)"));
}

void NotePayment(const Reply& reply, Console& console) {
  if (reply.json["replayed"].AsBool() == true) {
    console.Note("This is the stored reply to an earlier call. Nothing more was paid.");
  } else if (reply.payment && reply.json["charged"].AsBool() == true) {
    console.Note(absl::StrCat("Paid $", evm::FormatDollars(reply.payment->amount), " on ",
                              reply.payment->network, "."));
  }
}

class Call final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        {"TARGET", "", &target_, "An operation, such as exec, or a route such as /exec/tools"},
        {"JSON", "", &body_, "The arguments, or a route's body: text, @FILE, or - for stdin"},
        {"--live", "", &live_, "Run a tool with dryRun false"},
        {"--simulate", "", &simulate_, "Dry-run a tool for free"},
        {"--method", "VERB", &method_, "For a route [POST with a body, and GET without]"},
        {"--wallet-key-file", "FILE", &wallet_file_, "Holds the payer's key [$TOLLBOX_WALLET_KEY]"},
        {"--max", "DOLLARS", &max_, "Pay no more than this"},
        {"--internal", "", &internal_, "Use the local stack's internal key, and pay nothing"},
        {"--idempotency-key", "KEY", &key_, "The same key gets the same job's reply [random]"},
        {"--retry-for", "TIME", &retry_for_, "How long to retry a 503 or a lost reply"},
        {"--save", "FILE", &save_, "Keep the request, reply and proof, for `tollbox verify`"}};
    connection_.AddOptions(options);
    return {"call", "Call an operation or a route, and pay if it asks", options, kExamples};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(json::Value body, ReadBody(body_));
    ABSL_ASSIGN_OR_RETURN(const Request request, MakeRequest(body));
    ABSL_ASSIGN_OR_RETURN(const Gateway gateway, Connect(console));
    // Saved first too, so that a bad path is found before any money moves.
    json::Value saved = json::Object{
        {"route", request.route}, {"idempotencyKey", request.idempotency_key}, {"request", body}};
    ABSL_RETURN_IF_ERROR(Save(saved));

    const absl::StatusOr<Reply> reply = gateway.Send(request);
    const bool unsure = reply.ok() ? reply->status >= 500 : absl::IsUnavailable(reply.status());
    if (unsure && request.method != "GET") {
      console.Note("To try again with no risk of a second run or charge, add --idempotency-key " +
                   ShellQuote(request.idempotency_key));
    }
    ABSL_RETURN_IF_ERROR(reply.status());
    const bool is_json = !reply->json.IsNull();
    console.Result(is_json ? reply->json : json::Value(reply->body),
                   is_json ? json::WritePretty(reply->json) : reply->body);
    if (reply->status == 402 && !gateway.wallet) {
      console.Note("To pay, give --wallet-key-file or set TOLLBOX_WALLET_KEY.");
    }
    if (!reply->ok()) return absl::AbortedError(reply->Problem());
    NotePayment(*reply, console);
    saved.Set("reply", reply->json);
    ABSL_RETURN_IF_ERROR(Save(saved));
    return SaveProof(gateway, std::move(saved), console);
  }

 private:
  // The call has succeeded, so a proof that cannot be had is only remarked on.
  absl::Status SaveProof(Gateway gateway, json::Value saved, Console& console) const {
    const absl::StatusOr<std::string> hash = ProofHashOf(saved["reply"]);
    if (!save_ || !hash.ok()) return absl::OkStatus();
    gateway.wallet.reset();
    const absl::StatusOr<json::Value> proof = FetchProof(gateway, *hash);
    if (!proof.ok()) {
      console.Note(absl::StrCat("No proof was saved, so `tollbox verify` will fetch one: ",
                                proof.status().message()));
      return absl::OkStatus();
    }
    saved.Set("proof", *proof);
    return Save(saved);
  }

  // Leaves in `body` what is sent.
  absl::StatusOr<Request> MakeRequest(json::Value& body) const {
    ABSL_RETURN_IF_ERROR(CheckTarget());
    std::string route = *target_;
    if (!IsRoute() && body.IsNull()) body = json::Object{};
    if (const operations::Operation* operation = WithOwnRoute()) {
      route = operation->route;
    } else if (!IsRoute()) {
      route = simulate_ ? "/exec/simulate" : "/exec/tool";
      body = json::Object{{"agentId", "tollbox-cli"},
                          {"tool", json::Object{{"name", *target_}, {"args", body}}},
                          {"dryRun", !live_}};
    }
    const std::string key = key_.value_or("");
    return Request{
        .method = absl::AsciiStrToUpper(method_.value_or(body.IsNull() ? "GET" : "POST")),
        .route = route,
        .body = body.IsNull() ? "" : json::Write(body),
        .idempotency_key = key.empty() ? crypto::RandomUuid() : key};
  }

  bool IsRoute() const { return target_->starts_with('/'); }

  // The operation that the target names, unless it is a tool or is not known to this program.
  const operations::Operation* WithOwnRoute() const {
    const operations::Operation* operation = operations::Find(*target_).value_or(nullptr);
    return operation != nullptr && !operation->route.empty() ? operation : nullptr;
  }

  absl::Status CheckTarget() const {
    std::string fault;
    if (!target_) {
      fault = R"(say what to call, as in: tollbox call exec '{"command": "ls"}')";
    } else if (WithOwnRoute() != nullptr && !body_) {
      fault = absl::StrCat(*target_, " needs a request, such as ",
                           ShellQuote(json::Write(WithOwnRoute()->example)));
    } else if (live_ && simulate_) {
      fault = "--simulate is always a dry run, so it does not go with --live";
    } else if ((live_ || simulate_) && (IsRoute() || WithOwnRoute() != nullptr)) {
      fault = "--live and --simulate are only for a tool, called by its name";
    } else if (method_ && !IsRoute()) {
      fault = "--method is only for a route, which starts with /";
    }
    return fault.empty() ? absl::OkStatus() : absl::InvalidArgumentError(fault);
  }

  absl::StatusOr<Gateway> Connect(Console& console) {
    const std::optional<int64_t> cap = evm::ParseDollars(max_);
    if (!cap) return absl::InvalidArgumentError("--max must be in dollars, such as 0.05");
    Gateway gateway = {.cap = *cap};
    if (!absl::ParseDuration(retry_for_, &gateway.patience)) {
      return absl::InvalidArgumentError("--retry-for must be a time with its unit, such as 30s");
    }
    ABSL_RETURN_IF_ERROR(connection_.Resolve());
    gateway.url = connection_.url();
    ABSL_ASSIGN_OR_RETURN(gateway.api_key, connection_.ApiKey(internal_));
    ABSL_ASSIGN_OR_RETURN(gateway.wallet, connection_.Wallet(wallet_file_));
    gateway.on_retry = [&console](std::string_view why) {
      console.Note(absl::StrCat("Trying again after: ", why));
    };
    return gateway;
  }

  absl::Status Save(const json::Value& saved) const {
    if (!save_) return absl::OkStatus();
    // Saving replaces the path, which must not happen to a device or a folder.
    std::error_code error;
    const auto existing = std::filesystem::status(*save_, error);
    if (std::filesystem::exists(existing) && !std::filesystem::is_regular_file(existing)) {
      return absl::InvalidArgumentError("--save must name an ordinary file");
    }
    return files::WriteAtomically(std::filesystem::weakly_canonical(*save_, error),
                                  json::WritePretty(saved) + "\n");
  }

  Connection connection_;
  std::optional<std::string> target_, body_, method_, wallet_file_, key_, save_;
  std::string max_ = "0.25";
  std::string retry_for_ = "60s";
  bool live_ = false;
  bool simulate_ = false;
  bool internal_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCallCommand() { return std::make_unique<Call>(); }

}  // namespace tollbox::cli
