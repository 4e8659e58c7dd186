#include "operations/browser/browser.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/time_util.h>

#include <algorithm>

#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"
#include "operations/sandbox/output.h"
#include "operations/sandbox/workspace.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using google::protobuf::util::TimeUtil;
using json::Object;
using json::Value;

constexpr int64_t kDefaultTimeoutMs = 30'000;
// For browser.js to capture the page after the timeout. It gives up before the sandbox does.
constexpr int64_t kCaptureMs = 10'000, kBackstopMs = 5000;
// With less, Chromium does not start, or dies at its first page.
constexpr int64_t kLeastMemoryMib = 512;
constexpr int kLeastProcesses = 128;
constexpr int64_t kOutputsBytes = 8 << 20;
constexpr int64_t kKeptStderrBytes = 16 << 10;

// Where browser.js leaves them.
constexpr const char* kReportPath = "/tmp/browser/report";
constexpr std::string_view kOutputFolder = "/tmp/browser/";
constexpr const char* kBinaryOutputs[] = {"screenshot", "pdf"};

constexpr std::string_view kBrowserSchema = R"json({
  "type": "object",
  "properties": {
    "url": {"type": "string", "description": "The page to open, on a host that the operator lists."},
    "html": {"type": "string", "description": "A document to show, in place of url."},
    "script": {
      "type": "string",
      "description": "The body of an async JavaScript function that is given Playwright's page, such as: await page.click('#more'); return page.title();"
    },
    "viewport": {
      "type": "object",
      "description": "The window's size in pixels.",
      "properties": {
        "width": {"type": "integer", "minimum": 1, "maximum": 4096, "default": 1280},
        "height": {"type": "integer", "minimum": 1, "maximum": 4096, "default": 720}
      }
    },
    "outputs": {
      "type": "array",
      "items": {"type": "string", "enum": ["text", "html", "screenshot", "pdf"]},
      "default": ["text", "screenshot"],
      "description": "What to give of the page, once the script has run."
    },
    "fullPage": {
      "type": "boolean",
      "default": false,
      "description": "The screenshot shows the whole page, and not only the window."
    },
    "timeout_ms": {
      "type": "integer",
      "minimum": 1000,
      "default": 30000,
      "description": "For loading the page and running the script. At most 60000, unless the operator allows more."
    }
  }
})json";

// As an address bar takes it, where the scheme may be left out. It gives no fragment.
absl::StatusOr<std::string> PlanUrl(std::string_view written) {
  const size_t mark = written.find("://");
  const bool has_scheme = mark < written.find_first_of("?#") && mark < written.find('/');
  absl::StatusOr<WebUrl> url = WebUrl::Parse(absl::StrCat(has_scheme ? "" : "https://", written));
  if (url.ok() && !has_scheme && (url->host == "localhost" || url->host == "127.0.0.1")) {
    url = WebUrl::Parse(absl::StrCat("http://", written));
  }
  // Once escaped it may be too long, and BrowserUrlOf must be able to read it.
  if (url.ok()) url = WebUrl::Parse(std::string(url->text));
  if (!url.ok()) return Wrong("url ", url.status().message());
  return url->text;
}

absl::Status PlanBrowserLimits(const Ceilings& most, int64_t timeout_ms, job::v1::Limits& limits) {
  if ((most.memory_bytes >> 20) < kLeastMemoryMib || most.processes < kLeastProcesses) {
    return Wrong("browser needs ", kLeastMemoryMib, " MiB of memory and ", kLeastProcesses,
                 " processes, and this key's limits allow ", most.memory_bytes >> 20, " and ",
                 most.processes, ". Ask for a key that allows more.");
  }
  const int64_t wall_ms = timeout_ms + kCaptureMs + kBackstopMs;
  *limits.mutable_wall_time() = TimeUtil::MillisecondsToDuration(wall_ms);
  *limits.mutable_cpu_time() = TimeUtil::MillisecondsToDuration(2 * wall_ms);
  limits.set_memory_bytes(most.memory_bytes);
  limits.set_processes(most.processes);
  limits.set_disk_bytes(most.disk_bytes);
  limits.set_kept_output_bytes(kKeptStderrBytes);
  limits.set_output_bytes(most.output_bytes);
  limits.set_artifact_bytes(kOutputsBytes);
  return absl::OkStatus();
}

absl::StatusOr<job::v1::Job> PlanBrowser(const Call& call) {
  const Value& arguments = call.arguments;
  // Models fill in the fields that they do not use.
  const std::string_view url = absl::StripAsciiWhitespace(arguments["url"].Text());
  const std::string_view html = absl::StripPrefix(arguments["html"].Text(), "\uFEFF");
  const bool has_script = !absl::StripAsciiWhitespace(arguments["script"].Text()).empty();
  if (!url.empty() && !html.empty()) return Wrong("url does not go with html. Send one of them.");
  if (url.empty() && html.empty() && !has_script) return Wrong("url or html is required.");
  const int64_t most_ms = absl::ToInt64Milliseconds(call.ceilings.wall_time);
  const int64_t timeout_ms =
      arguments["timeout_ms"].AsInteger().value_or(std::min(kDefaultTimeoutMs, most_ms));
  if (timeout_ms > most_ms) return Wrong("timeout_ms must be at most ", most_ms, ".");

  job::v1::Job job;
  job.set_price_class("browser");
  ABSL_RETURN_IF_ERROR(PlanBrowserLimits(call.ceilings, timeout_ms, *job.mutable_limits()));
  job::v1::Command& command = *job.mutable_command();
  command.set_runtime(job::v1::RUNTIME_BROWSER);
  command.set_image(kBrowser);
  command.set_working_directory(kWorkspace);
  if (has_script) {
    ABSL_ASSIGN_OR_RETURN(*command.mutable_code(), ReadCode(arguments, "script"));
  }
  const json::Array outputs = arguments["outputs"].AsArray() ? *arguments["outputs"].AsArray()
                                                             : json::Array{"text", "screenshot"};
  Value visit = Object{{"html", html},
                       {"width", arguments["viewport"]["width"].AsInteger().value_or(1280)},
                       {"height", arguments["viewport"]["height"].AsInteger().value_or(720)},
                       {"outputs", outputs},
                       {"fullPage", arguments["fullPage"] == true},
                       {"timeout_ms", timeout_ms},
                       {"capture_ms", kCaptureMs}};
  if (!url.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::string plain, PlanUrl(url));
    visit.Set("url", plain);
    // Apart, since no server sees it, and so no rule should.
    visit.Set("fragment", url.substr(std::min(url.find('#'), url.size())));
  }
  command.set_standard_input(json::Write(visit));
  command.add_artifact_paths(kReportPath);
  for (const char* output : kBinaryOutputs) {
    if (std::ranges::contains(outputs, Value(output)))
      command.add_artifact_paths(absl::StrCat(kOutputFolder, output));
  }
  return job;
}

const std::string* FileIn(const job::v1::Outcome& outcome, std::string_view path) {
  const auto found = std::ranges::find(outcome.artifacts(), path, &job::v1::File::path);
  return found == outcome.artifacts().end() ? nullptr : &found->content();
}

std::string WhyNoReport(const job::v1::Outcome& outcome) {
  if (outcome.limit_exceeded() == job::v1::LIMIT_UNSPECIFIED) {
    return absl::StrCat("The browser ended early, with exit code ", outcome.exit_code(),
                        ". See stderr.");
  }
  return absl::StrCat("The browser passed its limit on ",
                      LimitName(outcome.limit_exceeded()).Text(), ".");
}

json::Array ConsoleIn(const Value& report) {
  json::Array messages;
  for (const Value& message : Items(report["console"])) {
    messages.emplace_back(
        Object{{"type", message["type"].Text()}, {"text", message["text"].Text()}});
  }
  return messages;
}

// The script can write its own report, so only what has the promised shape is kept.
Value RenderBrowser(const Call&, const job::v1::Job& job, const job::v1::Outcome& outcome) {
  // A script that does not compile is reported as Python's code is.
  const std::string* const written =
      outcome.rejected() ? &outcome.standard_error() : FileIn(outcome, kReportPath);
  const Value report = json::Parse(written != nullptr ? *written : "").value_or(nullptr);
  const bool is_whole = report.AsObject() && outcome.limit_exceeded() == job::v1::LIMIT_UNSPECIFIED;
  std::string error = is_whole ? std::string(report["error"].Text()) : WhyNoReport(outcome);

  Value reply = Object{{"success", false}};
  for (const char* name : {"url", "title", "text", "html"}) {
    reply.Set(name, report[name].AsString() ? report[name] : Value());
  }
  const std::optional<int64_t> status = report["httpStatus"].AsInteger();
  reply.Set("httpStatus", status && *status > 0 && *status < 1000 ? Value(*status) : Value());
  for (const char* output : kBinaryOutputs) {
    const std::string path = absl::StrCat(kOutputFolder, output);
    const std::string* const bytes = FileIn(outcome, path);
    reply.Set(output, bytes != nullptr ? Value(absl::Base64Escape(*bytes)) : Value());
    if (bytes == nullptr && error.empty() &&
        std::ranges::contains(job.command().artifact_paths(), path)) {
      error = absl::StrCat("The ", output, " does not fit: all outputs may hold ",
                           kOutputsBytes >> 20, " MiB. Ask for fewer, or for less of the page.");
    }
  }
  const absl::StatusOr<Value> result =
      report["result"].AsString() ? json::Parse(report["result"].Text()) : Value();
  if (!result.ok() && error.empty())
    error = absl::StrCat("The script's result cannot be sent: ", result.status().message());
  reply.Set("result", result.value_or(nullptr));
  reply.Set("console", ConsoleIn(report));
  reply.Set("stderr", outcome.rejected() ? std::string()
                                         : StreamText(outcome.standard_error(),
                                                      outcome.standard_error_truncated()));
  reply.Set("success", error.empty());
  reply.Set("error", error.empty() ? Value() : Value(error));
  reply.Set("truncated", report["truncated"] == true);
  reply.Set("limitExceeded",
            LimitName(is_whole && report["timedOut"] == true ? job::v1::LIMIT_WALL_TIME
                                                             : outcome.limit_exceeded()));
  reply.Set("durationMs", TimeUtil::DurationToMilliseconds(outcome.wall_time()));
  return reply;
}

}  // namespace

Operation Browser() {
  return {
      .name = kBrowser,
      .description =
          "Opens a URL or some HTML in a fresh Chromium, runs a Playwright script on the page, and "
          "gives its text, a screenshot or a PDF. It reaches only hosts that the operator lists.",
      .route = "/browser",
      .schema = Literal(kBrowserSchema),
      .example = Literal(R"json({
        "html": "<h1>Hello</h1>",
        "script": "return await page.textContent('h1');"
      })json"),
      .price_classes = {"browser"},
      .plan = PlanBrowser,
      .render = RenderBrowser,
  };
}

json::Object BrowserArgumentsOf(const job::v1::Job& job) {
  if (job.command().runtime() != job::v1::RUNTIME_BROWSER) return {};
  const Value visit = json::Parse(job.command().standard_input()).value_or(nullptr);
  return {{"url", visit["url"]}, {"timeout_ms", visit["timeout_ms"]}};
}

std::optional<WebUrl> BrowserUrlOf(const job::v1::Job& job) {
  const Value arguments = BrowserArgumentsOf(job);
  if (!arguments["url"].AsString()) return std::nullopt;
  absl::StatusOr<WebUrl> url = WebUrl::Parse(arguments["url"].Text());
  return url.ok() ? std::optional(*std::move(url)) : std::nullopt;
}

}  // namespace tollbox::operations
