#include "gateway/mcp/tools/result.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "gateway/http/message.h"
#include "gateway/mcp/tools/shorten.h"
#include "libs/json/json.h"
#include "libs/text/text.h"
#include "operations/mcp_meta.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using json::Value;
using operations::Items;

// A result may wrap a value that is as deep as a request can be.
constexpr int kMaxResultDepth = 3 * json::kMaxDepth;

Value TextBlock(std::string text) { return Object{{"type", "text"}, {"text", std::move(text)}}; }

Value MetaIn(const Headers& headers) {
  return json::Parse(FindHeader(headers, operations::kMcpMetaHeader)).value_or(nullptr);
}

std::string Decoded(const Value& base64) {
  std::string bytes;
  return absl::Base64Unescape(base64.Text(), &bytes) ? bytes : "";
}

// A model cannot read base64.
void ShowDecoded(const Value& output, Result& result) {
  for (const std::string_view stream : {"stdout", "stderr"}) {
    const std::string bytes = Decoded(output[absl::StrCat(stream, "Base64")]);
    if (!bytes.empty()) result.Say(absl::StrCat(stream, ":\n", text::ToValidUtf8(bytes)));
  }
  for (const Value& artifact : Items(output["artifacts"])) {
    const std::string bytes = Decoded(artifact["contentBase64"]);
    if (result.ShowImage(bytes) || !text::IsValidUtf8(bytes) || bytes.contains('\0')) continue;
    result.Say(absl::StrCat(artifact["path"].Text(), ":\n", bytes));
  }
  // What a cell has shown.
  for (const Value& shown : Items(output["results"])) {
    if (!result.ShowImage(Decoded(shown["png"]))) result.ShowImage(Decoded(shown["jpeg"]));
  }
  // What the browser has taken.
  result.ShowImage(Decoded(output["screenshot"]));
  if (output["pdf"].AsString()) {
    const Object file = {
        {"uri", "tollbox:page.pdf"}, {"mimeType", "application/pdf"}, {"blob", output["pdf"]}};
    result.further_blocks.emplace_back(Object{{"type", "resource"}, {"resource", file}});
  }
  // What another MCP server answered.
  for (const Value& block : Items(output["content"])) {
    if (block["type"].Text() == "image") result.ShowImage(Decoded(block["data"]));
  }
}

}  // namespace

Result Result::Of(const Reply& reply, Object further_envelope) {
  Result result{.fields = json::Parse(reply.result, kMaxResultDepth).value_or(Object()),
                .meta = MetaIn(reply.headers)};
  // sandbox.run's reply has its evidence around what other jobs give alone.
  const Value output =
      result.fields["execution"].IsNull() ? result.fields : result.fields["result"]["output"];
  result.failed = output["success"] == false || output["status"] == "failed" ||
                  output["exitCode"].AsInteger().value_or(0) != 0;
  ShowDecoded(output, result);

  Object envelope = {{"jobId", reply.job_id},         {"proofHash", reply.proof_hash},
                     {"proofSalt", reply.proof_salt}, {"paymentProtocol", reply.payment_protocol},
                     {"charged", reply.charged},      {"replayed", reply.replayed},
                     {"latencyMs", reply.latency_ms}};
  envelope.append_range(std::move(further_envelope));
  envelope.append_range(reply.private_fields);
  for (auto& [name, value] : envelope) result.fields.Set(name, std::move(value));
  result.on_delivered = [delivered = Reply{.lease = reply.lease}] { delivered.MarkDelivered(); };
  return result;
}

Result Result::Of(const Problem& problem) {
  const http::Response response = http::ProblemResponse(problem);
  Result result{.fields = json::Parse(response.body).value_or(Object()),
                .failed = true,
                .meta = MetaIn(response.headers)};
  if (problem.has_retry_after()) {
    result.fields.Set("retryAfterSeconds", std::max<int64_t>(problem.retry_after().seconds(), 1));
  }
  if (problem.code() == "payment_required") {
    result.Say(
        "Nothing was charged. If this client cannot pay, ask its user to configure it with an API "
        "key, or to connect it through `tollbox mcp`, which pays from a wallet.");
  }
  return result;
}

void Result::Say(std::string_view text) { further_blocks.push_back(TextBlock(ShortenText(text))); }

bool Result::ShowImage(std::string_view bytes) {
  const std::optional<std::string_view> type = ImageType(bytes);
  if (!type) return false;
  further_blocks.emplace_back(
      Object{{"type", "image"}, {"mimeType", *type}, {"data", absl::Base64Escape(bytes)}});
  return true;
}

Value Result::Render(bool whole) const {
  const Value shown = whole || sized ? fields : Shorten(fields);
  json::Array content = {TextBlock(json::Write(shown))};
  content.append_range(further_blocks);
  if (!shown["cut"].IsNull()) {
    content.push_back(
        TextBlock("What `cut` names was too long to show in full. To see more of it, print less "
                  "at a time, or write it to a file in a session and read that in parts."));
  }
  Value result =
      Object{{"content", std::move(content)}, {"structuredContent", shown}, {"isError", failed}};
  if (!meta.IsNull()) result.Set("_meta", meta);
  return result;
}

Value OutputSchema(const json::Array& gives) {
  static const Value& shared = *new Value(operations::Literal(R"({
    "code": {"type": "string", "description": "Names a refusal."},
    "detail": {"type": "string", "description": "A refusal's cause and cure."},
    "handle": {"type": "string", "description": "For get_result, if the job still runs."},
    "warnings": {"type": "array", "items": {"type": "string"}, "description": "What was ignored."}
  })"));
  Value schema = Object{{"type", "object"}, {"properties", shared}};
  if (!gives.empty()) schema.Set("description", "An answer always has " + json::Write(gives) + ".");
  return schema;
}

std::optional<std::string_view> ImageType(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1A\n")) return "image/png";
  if (bytes.starts_with("\xFF\xD8\xFF")) return "image/jpeg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  if (bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP") {
    return "image/webp";
  }
  return std::nullopt;
}

}  // namespace tollbox::gateway::mcp
