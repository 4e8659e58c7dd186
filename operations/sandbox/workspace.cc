#include "operations/sandbox/workspace.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <charconv>

#include "libs/crypto/crypto.h"
#include "libs/text/text.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

constexpr size_t kMaxPathCharacters = 256;
constexpr size_t kMaxNameBytes = 255;

constexpr std::string_view kHome = "/home/user", kTemporary = "/tmp";

// Takes the folder from the front of an absolute path, and gives what stands for it in a job.
std::optional<std::string_view> TakeRoot(std::string_view& path) {
  if (!path.starts_with('/')) return "";
  for (const std::string_view root : {kWorkspace, kHome, kTemporary}) {
    if (!path.starts_with(root) || (path != root && path[root.size()] != '/')) continue;
    path.remove_prefix(std::min(root.size() + 1, path.size()));
    return root == kWorkspace ? "" : root;
  }
  return std::nullopt;
}

// An entry's path, without the prefixes that only restate where the workspace is.
std::string PathOf(const json::Value& entry) {
  const std::string written = ExpandHome(entry.AsString() ? entry.Text() : entry["path"].Text());
  std::string_view path = written;
  if (!absl::ConsumePrefix(&path, absl::StrCat(kWorkspace, "/"))) absl::ConsumePrefix(&path, "./");
  return std::string(path);
}

absl::Status CheckPath(std::string_view path, std::string_view field) {
  std::string_view rest = path;
  bool valid = CountCharacters(path) <= kMaxPathCharacters && !path.contains('\0') &&
               !path.starts_with(kWorkspace) && TakeRoot(rest);
  for (const std::string_view part : absl::StrSplit(rest, '/')) {
    valid = valid && !part.empty() && part != "." && part != "..";
    if (part.size() > kMaxNameBytes) {
      return Wrong(field, ".path must have no part longer than ", kMaxNameBytes, " bytes.");
    }
  }
  if (valid) return absl::OkStatus();
  return Wrong(field, ".path must be a relative path, or one in ~ or /tmp, of up to ",
               kMaxPathCharacters, " characters with no empty, '.' or '..' part, not ",
               text::Quote(path), ".");
}

absl::StatusOr<std::string> ContentOf(const json::Value& file, std::string_view field) {
  const std::string* plain = file["content"].AsString();
  const std::string* encoded = file["contentBase64"].AsString();
  // Some clients fill in every member, and leave empty those that they do not mean.
  const bool has_both = !file["content"].Text().empty() && !file["contentBase64"].Text().empty();
  if (has_both || (plain == nullptr && encoded == nullptr)) {
    return Wrong(field, " must have either content or contentBase64.");
  }
  if (encoded == nullptr || encoded->empty()) return std::string(file["content"].Text());
  return DecodeBase64(absl::StrCat(field, ".contentBase64"), *encoded);
}

bool Overlap(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  return b.starts_with(a) && (a.size() == b.size() || b[a.size()] == '/');
}

absl::Status PlanFiles(const json::Value& files, job::v1::Command& command) {
  size_t total = 0;
  for (const json::Value& entry : Items(files)) {
    const std::string field = absl::StrCat("files[", command.files_size(), "]");
    const std::string path = PathOf(entry);
    ABSL_RETURN_IF_ERROR(CheckPath(path, field));
    for (const job::v1::File& earlier : command.files()) {
      if (!Overlap(path, earlier.path())) continue;
      return Wrong(field, ".path clashes with ", text::Quote(earlier.path()), ". Rename one.");
    }
    job::v1::File& file = *command.add_files();
    file.set_path(path);
    ABSL_ASSIGN_OR_RETURN(*file.mutable_content(), ContentOf(entry, field));
    if (const std::string* octal = entry["mode"].AsString()) {
      ABSL_ASSIGN_OR_RETURN(const uint32_t mode, ReadMode(field + ".mode", *octal));
      file.set_mode(mode);
    }
    total += file.content().size();
  }
  if (total > kMaxInputBytes)
    return Wrong(
        "files must hold at most 1 MiB in all. To send more, start a session and write them "
        "there.");
  return absl::OkStatus();
}

}  // namespace

std::string ExpandHome(std::string_view path) {
  const bool is_home = path == "~" || path.starts_with("~/");
  return is_home ? absl::StrCat(kHome, path.substr(1)) : std::string(path);
}

absl::StatusOr<std::string> SandboxPath(std::string_view path) {
  const std::string expanded = ExpandHome(path);
  std::string_view rest = expanded;
  const std::optional<std::string_view> root = TakeRoot(rest);
  std::vector<std::string_view> parts = absl::StrSplit(rest, '/', absl::SkipEmpty());
  if (!root || std::ranges::contains(parts, "..") || path.contains('\0') ||
      !text::IsValidUtf8(path)) {
    return Wrong("path must be UTF-8 text that names a place in ", kWorkspace, ", ", kHome, " or ",
                 kTemporary, " with no '..' part, not ", text::Quote(path), ".");
  }
  std::erase(parts, ".");
  if (!root->empty()) parts.insert(parts.begin(), *root);
  return absl::StrJoin(parts, "/");
}

absl::StatusOr<uint32_t> ReadMode(std::string_view field, std::string_view octal) {
  uint32_t mode = 0;
  const auto [end, error] = std::from_chars(octal.begin(), octal.end(), mode, 8);
  if (error == std::errc() && end == octal.end() && mode <= 0777) return mode;
  return Wrong(field, " must be in octal, from 0 to 777, such as 755.");
}

json::Value WithWorkspaceProperties(json::Value schema) {
  json::Value properties = schema["properties"];
  // Their entries take unknown members only if the request does.
  const auto add = [&](std::string_view name, json::Value list) {
    if (schema["additionalProperties"].AsBool() == false) {
      json::Value entry = list["items"];
      entry.Set("additionalProperties", false);
      list.Set("items", std::move(entry));
    }
    properties.Set(name, std::move(list));
  };
  add("files", Literal(R"({
    "type": "array",
    "maxItems": 32,
    "description": "Written to /workspace first; 1 MiB in all.",
    "items": {
      "type": "object",
      "required": ["path"],
      "properties": {
        "path": {"type": "string"},
        "content": {"type": "string", "minLength": 0},
        "contentBase64": {"type": "string", "minLength": 0},
        "mode": {"type": "string", "description": "In octal, such as 755."}
      }
    }
  })"));
  add("artifactPaths", Literal(R"({
    "type": "array",
    "maxItems": 32,
    "description": "Files to return from /workspace afterwards; 1 MiB in all.",
    "items": {
      "type": ["object", "string"],
      "required": ["path"],
      "properties": {
        "path": {"type": "string"},
        "filename": {"type": "string"},
        "mimeType": {"type": "string"}
      }
    }
  })"));
  schema.Set("properties", std::move(properties));
  return schema;
}

absl::Status PlanWorkspace(const json::Value& arguments, job::v1::Command& command) {
  ABSL_RETURN_IF_ERROR(PlanFiles(arguments["files"], command));
  for (const auto& [i, entry] : std::views::enumerate(Items(arguments["artifactPaths"]))) {
    const std::string path = PathOf(entry);
    ABSL_RETURN_IF_ERROR(CheckPath(path, absl::StrCat("artifactPaths[", i, "]")));
    if (!std::ranges::contains(command.artifact_paths(), path)) command.add_artifact_paths(path);
  }
  return absl::OkStatus();
}

json::Array RenderArtifacts(const json::Value& arguments, const job::v1::Outcome& outcome) {
  const std::span<const json::Value> entries = Items(arguments["artifactPaths"]);
  json::Array artifacts;
  for (const job::v1::File& file : outcome.artifacts()) {
    const std::string_view path = file.path();
    const auto entry = std::ranges::find(entries, path, PathOf);
    if (entry == entries.end()) continue;
    const std::string_view filename = (*entry)["filename"].Text();
    const std::string_view mime_type = (*entry)["mimeType"].Text();
    artifacts.emplace_back(json::Object{
        {"path", path},
        {"filename", filename.empty() ? path.substr(path.rfind('/') + 1) : filename},
        {"mimeType", mime_type.empty() ? "application/octet-stream" : mime_type},
        {"bytes", file.content().size()},
        {"sha256", absl::BytesToHexString(crypto::Sha256({file.content()}))},
        {"contentBase64", absl::Base64Escape(file.content())},
    });
  }
  return artifacts;
}

}  // namespace tollbox::operations
