#include "cli/bridge/transfers.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"

namespace tollbox::cli {
namespace {

using json::Object;
using json::Value;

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

}  // namespace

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

}  // namespace tollbox::cli
