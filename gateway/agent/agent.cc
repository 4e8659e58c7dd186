#include "gateway/agent/agent.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "common/async/latch.h"
#include "common/http_client/http_client.h"
#include "common/rpc/time.h"
#include "common/telemetry/log.h"
#include "gateway/pipeline/work.h"
#include "libs/json/json.h"
#include "libs/text/shorten.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"

namespace tollbox::gateway::agent {
namespace {

using json::Object;
using json::Value;

constexpr size_t kMaxQueued = 256;
constexpr size_t kMaxAnswerBytes = 1 << 20;
constexpr int64_t kBytesPerToken = 4;
constexpr int kTries = 3;
constexpr absl::Duration kPause = absl::Milliseconds(500);

// Of each stream's start and end: for the model, and in the caller's report.
constexpr size_t kShownToModel = 4 << 10;
constexpr size_t kShownInReport = 512;

constexpr std::string_view kShell = R"({
  "type": "function",
  "function": {
    "name": "bash",
    "description": "Runs a bash command, and gives its exit code and output.",
    "parameters": {
      "type": "object",
      "required": ["command"],
      "properties": {"command": {"type": "string"}}
    }
  }
})";

json::Array Opening(const Request& request, int64_t max_steps) {
  const std::string& folder = request.job.command().working_directory();
  const std::string briefing = absl::StrCat(
      "Carry out the user's instruction in a Linux sandbox, with the bash tool. Commands start in ",
      folder.empty() ? "/workspace, unless the image has a WORKDIR" : folder,
      ". Files and background processes last between them; cd and export do not. You may run at "
      "most ",
      max_steps, " commands, of up to ", request.job.limits().wall_time().seconds(),
      " seconds each. If a policy refuses a command, do not try to get round it. Nobody can answer "
      "questions. When you are done, or cannot go on, reply with a short answer and no tool call.");
  return {Object{{"role", "system"}, {"content", briefing}},
          Object{{"role", "user"}, {"content", request.call.arguments["instruction"]}}};
}

Value WithShortStreams(Value step, size_t shown) {
  for (const std::string_view stream : {"stdout", "stderr"}) {
    if (step[stream].AsString()) step.Set(stream, text::Shorten(step[stream].Text(), shown));
  }
  return step;
}

Value ToolMessage(const Value& tool_call, Value step) {
  for (const std::string_view name : {"command", "jobId", "proofHash"}) step.Erase(name);
  return Object{{"role", "tool"},
                {"tool_call_id", tool_call["id"]},
                {"content", json::Write(WithShortStreams(std::move(step), kShownToModel))}};
}

// Some providers give a list of parts.
std::string TextOf(const Value& message) {
  std::string text(message["content"].Text());
  for (const Value& part : operations::Items(message["content"])) text += part["text"].Text();
  return text;
}

// Nothing unless it is a call of the shell.
std::optional<std::string> CommandIn(const Value& tool_call) {
  // The API has the arguments as JSON text, but some servers send the object.
  const Value& sent = tool_call["function"]["arguments"];
  const Value asked = sent.AsObject() ? sent : json::Parse(sent.Text()).value_or(nullptr);
  if (tool_call["function"]["name"] == "bash" && asked["command"].AsString()) {
    return *asked["command"].AsString();
  }
  return std::nullopt;
}

// What came of a command, as the caller and the model are shown it.
Value StepOf(std::string_view command, const Answer<Reply>& reply) {
  Value step = Object{{"command", command}};
  if (!reply) {
    const Problem& problem = reply.error();
    step.Set("refused", Object{{"status", problem.status()},
                               {"code", problem.code()},
                               {"detail", problem.detail()}});
    return step;
  }
  const Value result = json::Parse(reply->result).value_or(nullptr);
  for (const char* name : {"exitCode", "stdout", "stderr", "limitExceeded", "sessionLost"}) {
    if (!result[name].IsNull()) step.Set(name, result[name]);
  }
  step.Set("jobId", reply->job_id);
  step.Set("proofHash", reply->proof_hash);
  return step;
}

// No later command would fare better, so the model is not asked again.
bool IsOperatorsStop(const Problem& refusal) {
  const std::string& code = refusal.code();
  return code == "paused" || code == "payer_blocked" || code == "invalid_api_key";
}

// What takes the place of the task's outcome, if a command's refusal leaves it none. The model has
// been paid by now, so this is never so for an end that the caller can bring about.
std::optional<Problem> RefusalOfTask(const Problem& refusal, bool is_first) {
  const std::string& code = refusal.code();
  if (code == "result_lost") return refusal;
  if (code == "session_rolled_back" &&
      json::Parse(refusal.fields_json()).value_or(nullptr)["cause"] == "executor_lost") {
    return is_first ? refusal : ResultLost();
  }
  if (is_first && (code == "paused" || code == "payer_blocked")) return refusal;
  return std::nullopt;
}

struct Report {
  job::v1::Outcome End(std::string_view stop_reason, Value error = nullptr) const {
    const bool success = stop_reason == "finished";
    job::v1::Outcome outcome;
    outcome.set_exit_code(success ? 0 : 1);
    *outcome.mutable_wall_time() = rpc::ToProto(absl::Now() - started);
    outcome.set_tool_output_json(json::Write(Object{{"success", success},
                                                    {"stopReason", stop_reason},
                                                    {"answer", answer},
                                                    {"error", std::move(error)},
                                                    {"steps", steps}}));
    return outcome;
  }

  absl::Time started = absl::Now();
  json::Array steps;
  Value answer;
};

}  // namespace

Model::Model(const Settings& settings)
    : settings_(settings), requests_(settings.url.empty() ? 1 : settings.concurrency, kMaxQueued) {}

Task<absl::StatusOr<Completion>> Model::Complete(json::Array messages, json::Array tools,
                                                 int64_t max_tokens, absl::Time deadline) {
  const std::string body = json::Write(json::Object{{"model", settings_.model},
                                                    {"messages", std::move(messages)},
                                                    {"tools", std::move(tools)},
                                                    {"max_completion_tokens", max_tokens}});
  for (int tries = 1;; ++tries) {
    auto message = co_await requests_.Run([&] { return Post(body, deadline); });
    if (message.ok()) co_return message;
    log::Warning("the model did not answer", {{"cause", message.status()}});
    if (!absl::IsUnavailable(message.status()) || tries == kTries) co_return message;
    co_await Sleep(tries * tries * kPause);
  }
}

absl::StatusOr<Completion> Model::Post(const std::string& body, absl::Time deadline) const {
  http_client::Request request{.method = "POST",
                               .url = settings_.url,
                               .headers = {{"Content-Type", "application/json"}},
                               .body = body,
                               .timeout = deadline - absl::Now(),
                               .max_response_bytes = kMaxAnswerBytes};
  if (request.timeout < absl::Milliseconds(1)) return absl::DeadlineExceededError("time ran out");
  if (!settings_.api_key.empty()) {
    request.headers.emplace_back("Authorization", "Bearer " + settings_.api_key);
  }
  const absl::StatusOr<http_client::Response> response = http_client::Send(request);
  if (!response.ok()) {
    return {absl::Status(response.status().code(), "its provider gave no whole answer")};
  }
  if (response->status != 200) {
    const std::string cause = absl::StrCat("its provider answered HTTP ", response->status);
    const bool passing = response->status == 429 || response->status >= 500;
    return passing ? absl::UnavailableError(cause) : absl::FailedPreconditionError(cause);
  }
  const json::Value answer = json::Parse(response->body).value_or(nullptr);
  const json::Array* choices = answer["choices"].AsArray();
  if (choices == nullptr || choices->empty() || !choices->front()["message"].AsObject()) {
    return absl::UnavailableError("its provider's answer is no chat completion");
  }
  const int64_t counted = answer["usage"]["total_tokens"].AsInteger().value_or(0);
  const int64_t estimated = (std::ssize(body) + std::ssize(response->body)) / kBytesPerToken;
  return Completion{.message = choices->front()["message"],
                    .finish_reason = std::string(choices->front()["finish_reason"].Text()),
                    .tokens = counted > 0 ? counted : estimated};
}

Task<Answer<Reply>> Agent::Run(Request request, SessionRef session) {
  if (!has_model()) {
    co_return Refuse(ProblemKind::kUnsupported, "no_model",
                     "No model is configured on this server, so kind agent cannot run, and nothing "
                     "was charged. Use kind bash, or ask the operator to set gateway.agent.");
  }
  if (request.call.arguments["max_steps"].AsInteger() > settings_.max_steps) {
    co_return Refuse(ProblemKind::kInvalid, "invalid_request",
                     absl::StrCat("max_steps must be at most ", settings_.max_steps, "."));
  }
  co_return co_await sessions_.Run(std::move(request), std::move(session),
                                   std::bind_front(&Agent::Drive, this));
}

Task<Answer<job::v1::Outcome>> Agent::Drive(const Request& request, const ParentJob& task) {
  const int64_t max_steps =
      request.call.arguments["max_steps"].AsInteger().value_or(settings_.max_steps);
  const json::Array tools = {operations::Literal(kShell)};
  json::Array messages = Opening(request, max_steps);
  Report report;
  const absl::Time deadline = report.started + settings_.timeout;
  for (int64_t tokens_left = settings_.max_tokens; tokens_left > 0;) {
    const absl::StatusOr<Completion> completion = co_await model_.Complete(
        messages, tools, std::min(tokens_left, settings_.max_answer_tokens), deadline);
    if (!completion.ok()) {
      const std::string error =
          absl::StrCat("The model failed: ", completion.status().message(), ".");
      // Until a command has run, starting again is harmless.
      if (report.steps.empty())
        co_return Refuse(ProblemKind::kUnavailable, "model_unavailable", error);
      co_return report.End(absl::Now() < deadline ? "model_error" : "timeout", error);
    }
    const auto& [message, finish_reason, tokens] = *completion;
    tokens_left -= tokens;
    // Neither its text nor its commands are whole.
    if (finish_reason == "length") {
      co_return report.End("max_tokens", "The model's answer was cut off at its limit of tokens.");
    }
    if (finish_reason == "content_filter") {
      co_return report.End("content_filter", "The model's provider withheld its answer.");
    }
    const std::span<const Value> tool_calls = operations::Items(message["tool_calls"]);
    if (tool_calls.empty()) {
      const std::string answer = TextOf(message);
      if (answer.empty()) co_return report.End("model_error", "The model gave an empty answer.");
      report.answer = answer;
      co_return report.End("finished");
    }
    messages.push_back(message);
    for (const Value& tool_call : tool_calls) {
      if (std::ssize(report.steps) == max_steps) {
        co_return report.End("max_steps", "The model wanted more commands than max_steps allows.");
      }
      if (absl::Now() >= deadline) co_return report.End("timeout", "The task's time ran out.");
      const std::optional<std::string> command = CommandIn(tool_call);
      const Answer<Reply> reply = co_await RunCommand(request, task, command);
      const bool is_stopped = !reply && IsOperatorsStop(reply.error());
      const bool is_gone = !reply && (KindOf(reply.error()) == ProblemKind::kGone ||
                                      KindOf(reply.error()) == ProblemKind::kConflict);
      if (auto refusal =
              reply ? std::nullopt : RefusalOfTask(reply.error(), report.steps.empty())) {
        co_return std::unexpected(*std::move(refusal));
      }
      const Value step = StepOf(command.value_or(""), reply);
      report.steps.push_back(WithShortStreams(step, kShownInReport));
      if (is_stopped) co_return report.End("stopped", reply.error().detail());
      if (is_gone || step["sessionLost"] == true) {
        co_return report.End("session_ended",
                             "The session ended, or was paused, before the task did.");
      }
      messages.push_back(ToolMessage(tool_call, step));
    }
  }
  co_return report.End("max_tokens", "The task used up its tokens.");
}

Task<Answer<Reply>> Agent::RunCommand(const Request& request, const ParentJob& task,
                                      std::optional<std::string> command) {
  if (!command) {
    co_return Refuse(ProblemKind::kInvalid, "invalid_request",
                     R"(The only tool is bash, which takes {"command": "..."}.)");
  }
  Value arguments = Object{{"command", *command}};
  for (const std::string_view name : {"cwd", "env", "timeout_ms"}) {
    const Value& option = request.call.arguments[name];
    if (!option.IsNull()) arguments.Set(name, option);
  }
  co_return co_await sessions_.RunChild(request, task, std::move(arguments));
}

}  // namespace tollbox::gateway::agent
