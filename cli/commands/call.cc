#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/connection/buyer.h"
#include "operations/catalog/catalog.h"

namespace tollbox::cli {
namespace {

constexpr char kCallExamples[] = R"(  tollbox call exec '{"command": "uname -a"}'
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

class Call final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        {"TARGET", "", &target_, "An operation, such as exec, or a route such as /exec/tools"},
        {"JSON", "", &body_, "The arguments, or a route's body: text, @FILE, or - for stdin"},
        {"--live", "", &live_, "Run a tool with dryRun false"},
        {"--simulate", "", &simulate_, "Dry-run a tool for free"},
        {"--method", "VERB", &method_, "For a route [POST with a body, and GET without]"}};
    buyer_.AddOptions(options);
    return {"call", "Call an operation or a route, and pay if it asks", options, kCallExamples};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(json::Value body, ReadBody(body_));
    ABSL_ASSIGN_OR_RETURN(const Request request, MakeRequest(std::move(body)));
    ABSL_ASSIGN_OR_RETURN(const Reply reply, buyer_.Send(request, console));
    const bool is_json = !reply.json.IsNull();
    console.Result(is_json ? reply.json : json::Value(reply.body),
                   is_json ? json::WritePretty(reply.json) : reply.body);
    return buyer_.Conclude(reply, console);
  }

 private:
  absl::StatusOr<Request> MakeRequest(json::Value body) const {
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
    return Request{
        .method = absl::AsciiStrToUpper(method_.value_or(body.IsNull() ? "GET" : "POST")),
        .route = route,
        .body = body.IsNull() ? "" : json::Write(body)};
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

  Buyer buyer_;
  std::optional<std::string> target_, body_, method_;
  bool live_ = false;
  bool simulate_ = false;
};

}  // namespace

void AddCall(Commands& all) { AddCommands<Call>(all); }

}  // namespace tollbox::cli
