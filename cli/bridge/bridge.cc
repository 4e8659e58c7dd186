#include "cli/bridge/bridge.h"

#include <absl/status/status_macros.h>
#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/synchronization/mutex.h>

#include <istream>
#include <ostream>

#include "cli/bridge/shared_folder.h"
#include "cli/bridge/upstream.h"
#include "common/async/scope.h"
#include "common/async/worker_pool.h"
#include "libs/crypto/crypto.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"

namespace tollbox::cli {
namespace {

using json::Object;
using json::Value;

// The bridge's own tools. They move a file between the shared folder and a session, so that its
// bytes never pass through the model.
constexpr std::string_view kUpload = "sandbox_upload";
constexpr std::string_view kDownload = "sandbox_download";
constexpr size_t kPieceBytes = 4 << 20;

Value SchemaOf(std::string_view tool) {
  Value properties = operations::Literal(R"({
    "path": {"type": "string", "description": "The file to copy."},
    "to": {"type": "string", "description": "The copy's path. By default, the file's own name."},
    "wallet_address": {"type": "string", "description": "Chooses among your sessions."},
    "session_token": {"type": "string", "description": "Chooses a session by its token."}
  })");
  if (tool == kDownload) {
    properties.Set("overwrite", Object{{"type", "boolean"}, {"default", false}});
  }
  return Object{
      {"type", "object"}, {"required", json::Array{"path"}}, {"properties", std::move(properties)}};
}

// The arguments that name a file in the session that the model meant.
Value InSession(const Value& arguments, std::string_view path) {
  Value named = Object{{"path", path}};
  for (const std::string_view name : {"wallet_address", "session_token"}) {
    if (arguments[name].AsString()) named.Set(name, arguments[name]);
  }
  return named;
}

absl::Status Send(std::string_view content, Value file, Upstream& upstream) {
  do {
    const std::string_view piece = content.substr(0, kPieceBytes);
    content.remove_prefix(piece.size());
    file.Set("contentBase64", absl::Base64Escape(piece));
    ABSL_RETURN_IF_ERROR(upstream.Use("sandbox_write_file", file).status());
    file.Set("append", true);
  } while (!content.empty());
  return absl::OkStatus();
}

absl::StatusOr<std::string> Receive(Value file, Upstream& upstream) {
  file.Set("encoding", "base64");
  file.Set("length", kPieceBytes);
  for (std::string content;;) {
    file.Set("offset", content.size());
    ABSL_ASSIGN_OR_RETURN(const Value read, upstream.Use("sandbox_read_file", file));
    ABSL_ASSIGN_OR_RETURN(const std::string piece,
                          operations::DecodeBase64("The content", read["contentBase64"].Text()));
    content += piece;
    if (!read["contentBase64"].AsString() || content.size() > SharedFolder::kMaxFileBytes) {
      return absl::InvalidArgumentError("path must be one file of at most 256 MiB");
    }
    if (read["nextOffset"].IsNull() || piece.empty()) return content;
  }
}

// Those whose counterparts are among the gateway's tools.
json::Array ListTransfers(const SharedFolder& folder, const json::Array& gateway_tools) {
  json::Array tools;
  const auto add = [&](std::string_view tool, std::string_view counterpart, std::string_view way,
                       std::string_view example) {
    const auto name = [](const Value& listed) { return listed["name"].Text(); };
    if (!std::ranges::contains(gateway_tools, counterpart, name)) return;
    const std::string description = absl::StrCat(
        "Copies a file ", way, ". Prefer it to ", counterpart,
        ", since the bytes do not pass through you. The shared folder is ", folder.path().string(),
        ", on the user's machine.\nPrice: free.\nLimits: 256 MiB; no links.\nExample: ", example);
    tools.emplace_back(
        Object{{"name", tool}, {"description", description}, {"inputSchema", SchemaOf(tool)}});
  };
  add(kUpload, "sandbox_write_file", "from the shared folder to your session's /workspace",
      R"({"path":"sales.csv"})");
  add(kDownload, "sandbox_read_file", "from your session's /workspace to the shared folder",
      R"({"path":"plot.png"})");
  return tools;
}

bool IsTransfer(std::string_view tool) { return tool == kUpload || tool == kDownload; }

// Gives the fields of the tool's result. REQUIRES: IsTransfer(tool).
absl::StatusOr<Value> Transfer(std::string_view tool, const Value& arguments,
                               const SharedFolder& folder, Upstream& upstream) {
  ABSL_RETURN_IF_ERROR(operations::CheckSchema(SchemaOf(tool), arguments));
  const std::string_view from = arguments["path"].Text();
  std::string to(arguments["to"].Text());
  if (to.empty() || to.ends_with('/')) to += from.substr(from.rfind('/') + 1);

  std::string content;
  if (tool == kUpload) {
    ABSL_ASSIGN_OR_RETURN(content, folder.Read(from));
    ABSL_RETURN_IF_ERROR(Send(content, InSession(arguments, to), upstream));
  } else {
    ABSL_ASSIGN_OR_RETURN(content, Receive(InSession(arguments, from), upstream));
    ABSL_RETURN_IF_ERROR(folder.Write(to, content, arguments["overwrite"] == true));
  }
  return Object{{"path", to},
                {"bytes", content.size()},
                {"sha256", absl::BytesToHexString(crypto::Sha256({content}))}};
}

constexpr int kCallsAtOnce = 16;
constexpr size_t kMaxWaitingCalls = 256;

enum ErrorCode { kParseError = -32700, kInvalidRequest = -32600, kInternalError = -32603 };

Value Success(const Value& request, Value result) {
  return Object{{"jsonrpc", "2.0"}, {"id", request["id"]}, {"result", std::move(result)}};
}

Value Error(const Value& request, ErrorCode code, std::string_view message) {
  return Object{{"jsonrpc", "2.0"},
                {"id", request["id"]},
                {"error", Object{{"code", static_cast<int>(code)}, {"message", message}}}};
}

// A call's failure goes in its result, where the model sees it.
Value Failure(const Value& request, const absl::Status& cause) {
  if (request["method"] != "tools/call") return Error(request, kInternalError, cause.message());
  const auto [status, code] = absl::IsFailedPrecondition(cause) ? std::pair(402, "not_paid")
                              : absl::IsInvalidArgument(cause)  ? std::pair(400, "invalid_request")
                              : absl::IsAborted(cause)          ? std::pair(400, "refused")
                                                                : std::pair(503, "unavailable");
  const Object fields = {{"status", status}, {"code", code}, {"detail", cause.message()}};
  return Success(request, ToolResult(fields, /*failed=*/true));
}

class Bridge {
 public:
  Bridge(std::ostream& out, Upstream& upstream, const SharedFolder* shared)
      : upstream_(upstream), shared_(shared), out_(out) {}

  void Take(std::string_view line) {
    const absl::StatusOr<Value> request = json::Parse(line, kMaxReplyDepth);
    if (!request.ok()) return Write(Error(nullptr, kParseError, request.status().message()));
    if (!request->AsObject()) {
      return Write(Error(nullptr, kInvalidRequest, "Each line must be one JSON-RPC message."));
    }
    // The gateway keeps no state that a notification could change, and asks nothing.
    if ((*request)["id"].IsNull() || (*request)["method"].IsNull()) return;
    calls_.Spawn(Serve(*request));
  }

 private:
  Task<> Serve(Value request) {
    const absl::StatusOr<Value> response = co_await workers_.Run([&] { return Answer(request); });
    Write(response.ok() ? *response : Failure(request, response.status()));
  }

  absl::StatusOr<Value> Answer(const Value& request) {
    const Value& params = request["params"];
    if (shared_ && request["method"] == "tools/call" && IsTransfer(params["name"].Text())) {
      const Value arguments = params["arguments"].AsObject() ? params["arguments"] : Object();
      const auto moved = Transfer(params["name"].Text(), arguments, *shared_, upstream_);
      if (!moved.ok()) return moved;
      return Success(request, ToolResult(*moved, /*failed=*/false));
    }
    const absl::StatusOr<Value> response = upstream_.Ask(request);
    if (!shared_ || !response.ok() || !(*response)["result"]["tools"].AsArray()) return response;
    Value result = (*response)["result"];
    json::Array tools = *result["tools"].AsArray();
    tools.append_range(ListTransfers(*shared_, tools));
    result.Set("tools", std::move(tools));
    return Success(request, std::move(result));
  }

  void Write(const Value& message) {
    const std::string line = json::Write(message);
    const absl::MutexLock lock(mutex_);
    out_ << line << '\n' << std::flush;
  }

  Upstream& upstream_;
  const SharedFolder* const shared_;
  absl::Mutex mutex_;
  std::ostream& out_ ABSL_GUARDED_BY(mutex_);
  WorkerPool workers_{kCallsAtOnce, kMaxWaitingCalls};
  Scope calls_;
};

}  // namespace

void ServeBridge(std::istream& in, std::ostream& out, Upstream& upstream,
                 const SharedFolder* shared) {
  // Or each read would flush the output, while another thread writes to it.
  in.tie(nullptr);
  Bridge bridge(out, upstream, shared);
  for (std::string line; std::getline(in, line);) {
    if (!absl::StripAsciiWhitespace(line).empty()) bridge.Take(line);
  }
}

}  // namespace tollbox::cli
