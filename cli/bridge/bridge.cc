#include "cli/bridge/bridge.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/synchronization/mutex.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <istream>
#include <ostream>
#include <set>

#include "common/async/scope.h"
#include "common/async/when.h"
#include "common/async/worker_pool.h"
#include "common/files/files.h"
#include "libs/crypto/crypto.h"
#include "libs/text/text.h"
#include "operations/models/models.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;
using json::Object;
using json::Value;

constexpr int kNoLinks = O_NOFOLLOW | O_CLOEXEC;
constexpr size_t kMaxNamesShown = 50;

absl::Status Failure(std::string_view file) {
  const int error = errno;
  const std::string cause = error == ELOOP || error == ENOTDIR
                                ? "it leads through a link, or through what is no folder"
                                : std::generic_category().message(error);
  return absl::InvalidArgumentError(absl::StrCat(text::Quote(file), " cannot be used: ", cause));
}

// Reaches what is open already, whatever has become of its name.
fs::path PathOf(const UniqueFd& opened) { return absl::StrCat("/proc/self/fd/", opened.get()); }

std::string NamesIn(const UniqueFd& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(PathOf(folder), error);
       entry != fs::directory_iterator() && names.size() < kMaxNamesShown; entry.increment(error)) {
    names.insert(entry->path().filename().string() + (entry->is_directory(error) ? "/" : ""));
  }
  return names.empty() ? "nothing" : absl::StrJoin(names, ", ");
}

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
    tools.emplace_back(Object{{"name", tool},
                              {"description", description},
                              {"inputSchema", operations::PortableSchema(SchemaOf(tool))}});
  };
  add(kUpload, "sandbox_write_file", "from the shared folder to your session's /workspace",
      R"({"path":"sales.csv"})");
  add(kDownload, "sandbox_read_file", "from your session's /workspace to the shared folder",
      R"({"path":"plot.png"})");
  return tools;
}

bool IsTransfer(std::string_view tool) { return tool == kUpload || tool == kDownload; }

// Gives the fields of the tool's result. REQUIRES: IsTransfer(tool).
absl::StatusOr<Value> Transfer(std::string_view tool, const Value& sent, const SharedFolder& folder,
                               Upstream& upstream) {
  std::vector<std::string> warnings;
  const Value arguments = operations::ReadLeniently(SchemaOf(tool), sent, warnings);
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
  Value moved = Object{{"path", to},
                       {"bytes", content.size()},
                       {"sha256", absl::BytesToHexString(crypto::Sha256({content}))}};
  warnings.append_range(operations::DescribeIgnored(SchemaOf(tool), arguments));
  if (!warnings.empty()) moved.Set("warnings", json::Array(warnings.begin(), warnings.end()));
  return moved;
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
    calls_.Spawn(Serve(*request));
  }

 private:
  // Revision 2025-03-26 lets a line hold a batch.
  Task<> Serve(Value line) {
    const bool is_batch = line.AsArray() && !line.AsArray()->empty();
    const json::Array requests = is_batch ? *line.AsArray() : json::Array(1, line);
    std::vector<Task<Value>> calls;
    for (const Value& request : requests) calls.push_back(Respond(request));
    json::Array responses = co_await WhenAll(std::move(calls));
    std::erase(responses, Value());
    if (!responses.empty()) Write(is_batch ? Value(responses) : responses.front());
  }

  // Null if the message gets no answer.
  Task<Value> Respond(Value request) {
    if (!request.AsObject()) {
      co_return Error(nullptr, kInvalidRequest, "A JSON-RPC message must be an object.");
    }
    // The gateway keeps no state that a notification could change, and asks nothing.
    if (request["id"].IsNull() || request["method"].IsNull()) co_return Value();
    const absl::StatusOr<Value> response = co_await workers_.Run([&] { return Answer(request); });
    co_return response.ok() ? *response : Failure(request, response.status());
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

absl::StatusOr<SharedFolder> SharedFolder::Open(const fs::path& folder) {
  UniqueFd root(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!root.valid()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--share must name a folder, and ", folder.string(), " is none"));
  }
  std::error_code error;
  return SharedFolder(fs::canonical(folder, error), std::move(root));
}

absl::StatusOr<SharedFolder::Place> SharedFolder::Reach(std::string_view file,
                                                        bool make_folders) const {
  const std::string_view inside = absl::StripPrefix(file, path_.string() + "/");
  std::vector<std::string> parts = absl::StrSplit(inside, '/', absl::SkipEmpty());
  if (parts.empty() || inside.starts_with('/') || inside.contains('\0') ||
      std::ranges::contains(parts, "..")) {
    return absl::InvalidArgumentError(
        absl::StrCat(text::Quote(file), " must be a path inside ", path_.string()));
  }
  Place place{UniqueFd(openat(root_.get(), ".", O_DIRECTORY | kNoLinks)), std::move(parts.back())};
  parts.pop_back();
  for (const std::string& part : parts) {
    if (make_folders) mkdirat(place.folder.get(), part.c_str(), 0777);
    UniqueFd next(openat(place.folder.get(), part.c_str(), O_DIRECTORY | kNoLinks));
    if (!next.valid()) return Failure(file);
    place.folder = std::move(next);
  }
  return place;
}

absl::StatusOr<std::string> SharedFolder::Read(std::string_view file) const {
  ABSL_ASSIGN_OR_RETURN(const Place place, Reach(file, /*make_folders=*/false));
  const UniqueFd opened(openat(place.folder.get(), place.name.c_str(), O_NONBLOCK | kNoLinks));
  if (!opened.valid() && errno == ENOENT) {
    return absl::InvalidArgumentError(absl::StrCat("there is no ", text::Quote(file),
                                                   "; its folder holds ", NamesIn(place.folder)));
  }
  struct stat about{};
  if (!opened.valid() || fstat(opened.get(), &about) != 0) return Failure(file);
  if (S_ISDIR(about.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat(text::Quote(file), " is a folder, which holds ", NamesIn(opened)));
  }
  if (!S_ISREG(about.st_mode) || std::cmp_greater(about.st_size, kMaxFileBytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat(text::Quote(file), " must be an ordinary file of at most 256 MiB"));
  }
  return files::Read(PathOf(opened));
}

absl::Status SharedFolder::Write(std::string_view file, std::string_view content,
                                 bool overwrite) const {
  ABSL_ASSIGN_OR_RETURN(const Place place, Reach(file, /*make_folders=*/true));
  const int folder = place.folder.get();
  const std::string draft = ".tollbox-" + crypto::RandomUuid();
  const UniqueFd opened(
      openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | kNoLinks, 0666));
  if (!opened.valid()) return Failure(file);
  const absl::Cleanup discard = [&] { unlinkat(folder, draft.c_str(), 0); };
  while (!content.empty()) {
    const ssize_t written = write(opened.get(), content.data(), content.size());
    if (written < 0) return Failure(file);
    content.remove_prefix(written);
  }
  const int flags = overwrite ? 0 : RENAME_NOREPLACE;
  if (renameat2(folder, draft.c_str(), folder, place.name.c_str(), flags) == 0) {
    return absl::OkStatus();
  }
  if (errno != EEXIST) return Failure(file);
  return absl::InvalidArgumentError(absl::StrCat(
      text::Quote(file), " exists already; choose another name, or set overwrite to true"));
}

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
