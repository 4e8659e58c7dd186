#include "cli/bridge/bridge.h"

#include <absl/strings/ascii.h>
#include <absl/synchronization/mutex.h>

#include <istream>
#include <ostream>

#include "cli/bridge/transfers.h"
#include "common/async/scope.h"
#include "common/async/worker_pool.h"

namespace tollbox::cli {
namespace {

using json::Object;
using json::Value;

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
