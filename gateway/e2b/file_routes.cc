#include <absl/strings/str_cat.h>

#include <filesystem>

#include "gateway/e2b/exchange.h"
#include "gateway/e2b/refusals.h"
#include "gateway/e2b/routes.h"
#include "gateway/http/form.h"
#include "gateway/overload/reply_memory.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::gateway::e2b {
namespace {

using json::Object;
using json::Value;
using sandbox::v1::Entry;

// More than any session's disk, which is the real limit.
constexpr size_t kMaxUploadBytes = size_t{1} << 41;
// A part of a form is read this far ahead, so that rules can see a small file's size.
constexpr size_t kSmallPartBytes = 256 << 10;
constexpr size_t kMostParts = 10'000;
constexpr size_t kMostEntries = 50'000;
// About what one takes as JSON, parsed and written.
constexpr int64_t kBytesPerEntry = 1536;
// We keep no size for a folder. This is the usual one, and some clients take zero for none.
constexpr int64_t kFolderBytes = 4096;

bool IsFolder(const Entry& entry) { return entry.type() == sandbox::v1::ENTRY_TYPE_FOLDER; }

Value EntryInfo(const std::filesystem::path& path, const Entry& entry) {
  const bool is_link = entry.type() == sandbox::v1::ENTRY_TYPE_LINK;
  std::string permissions = IsFolder(entry) ? "drwxrwxrwx" : is_link ? "Lrwxrwxrwx" : "-rwxrwxrwx";
  for (size_t bit = 0; bit < 9; ++bit) {
    if ((entry.mode() >> bit & 1) == 0) permissions[9 - bit] = '-';
  }
  Value info = Object{{"name", path.filename().native()},
                      {"path", path.native()},
                      {"type", IsFolder(entry) ? "FILE_TYPE_DIRECTORY"
                               : is_link       ? "FILE_TYPE_SYMLINK"
                                               : "FILE_TYPE_FILE"},
                      {"size", IsFolder(entry) ? kFolderBytes : entry.size()},
                      {"mode", entry.mode() & 0777},
                      {"permissions", permissions},
                      {"owner", "user"},
                      {"group", "user"},
                      {"modifiedTime", IsoTime(TimeOf(entry.modify_time()))}};
  if (!entry.link_target().empty())
    info.Set("symlinkTarget", AbsolutePath((path.parent_path() / entry.link_target()).native()));
  return info;
}

Answer<Value> EntryReply(const std::string& path, const Answer<Entry>& entry) {
  if (!entry) return std::unexpected(entry.error());
  return Object{{"entry", EntryInfo(path, *entry)}};
}

Replying StatPath(Sandbox sandbox, Value message) {
  const std::string path = AbsolutePath(message["path"].Text());
  co_return EntryReply(path, co_await sandbox.sessions().StatFile(sandbox.access(), path));
}

Replying MakeDirectory(Sandbox sandbox, Value message) {
  const std::string path = AbsolutePath(message["path"].Text());
  co_return EntryReply(path, co_await sandbox.sessions().MakeFolder(sandbox.access(), path));
}

Replying MovePath(Sandbox sandbox, Value message) {
  const std::string source = AbsolutePath(message["source"].Text());
  const std::string path = AbsolutePath(message["destination"].Text());
  co_return EntryReply(path, co_await sandbox.sessions().MoveFile(sandbox.access(), source, path));
}

Replying RemovePath(Sandbox sandbox, Value message) {
  Answer<Value> removed = co_await sandbox.sessions().RemoveFile(
      sandbox.access(), AbsolutePath(message["path"].Text()));
  if (removed || KindOf(removed.error()) == ProblemKind::kNotFound) co_return Object();
  co_return removed;
}

// Adds what the folder holds, each followed by what that holds in turn.
Task<Answer<>> Walk(const Sandbox& sandbox, std::filesystem::path folder, int64_t depth,
                    std::vector<std::pair<std::string, Entry>>& entries) {
  sandbox::v1::ReadFileRequest request;
  request.set_path(folder.native());
  request.set_length(1);
  for (bool has_more = true; has_more;) {
    auto opened = co_await sandbox.sessions().OpenFile(sandbox.access(), request);
    CO_RETURN_IF_REFUSED(opened);
    const sandbox::v1::ReadFileResponse found = std::exchange(*opened, nullptr)->found();
    if (!IsFolder(found.entry()))
      co_return Invalid(absl::StrCat(text::Quote(folder.native()), " is not a folder."));
    for (const Entry& child : found.children()) {
      if (entries.size() == kMostEntries)
        co_return Invalid("A listing holds at most 50,000 entries. Lower its depth, or run find.");
      entries.emplace_back(folder / child.name(), child);
      request.set_after(child.name());
      if (!IsFolder(child) || depth <= 1) continue;
      const Answer<> walked = co_await Walk(sandbox, folder / child.name(), depth - 1, entries);
      // It may have been removed meanwhile.
      if (!walked && KindOf(walked.error()) != ProblemKind::kNotFound) co_return walked;
    }
    has_more = found.truncated();
  }
  co_return {};
}

Replying ListDirectory(Sandbox sandbox, Value message) {
  std::vector<std::pair<std::string, Entry>> entries;
  CO_RETURN_IF_REFUSED(co_await Walk(sandbox, AbsolutePath(message["path"].Text()),
                                     message["depth"].AsInteger().value_or(1), entries));
  CO_RETURN_IF_REFUSED(
      co_await ReplyMemoryOf(sandbox.origin())
          .ReserveWhole(sandbox.session().owner(), kBytesPerEntry * std::ssize(entries)));
  json::Array infos;
  for (const auto& [path, entry] : entries) infos.push_back(EntryInfo(path, entry));
  co_return Object{{"entries", std::move(infos)}};
}

Task<Answer<Sandbox>> EnterForFiles(const Backend& backend, const Origin& origin, Query& query) {
  if (query.contains("signature"))
    co_return NotOffered("signed URLs for files", "Use the SDK's files.read and files.write.");
  CO_RETURN_IF_REFUSED(CheckUser(query["username"]));
  co_return co_await Sandbox::Enter(backend, origin);
}

// A failure can only cut the body short.
Task<std::optional<std::string>> NextPieceOfFile(std::shared_ptr<Download> download) {
  std::string piece = (co_await download->Next()).value_or("");
  co_return piece.empty() ? std::nullopt : std::optional(std::move(piece));
}

Responding DownloadFile(const Backend& backend, http::Request received) {
  Query query = ParseQuery(received.query);
  Answer<Sandbox> sandbox = co_await EnterForFiles(backend, received.origin, query);
  CO_RETURN_IF_REFUSED(sandbox);
  sandbox::v1::ReadFileRequest request;
  request.set_path(AbsolutePath(query["path"]));
  auto download = co_await backend.sessions.OpenFile(sandbox->access(), request);
  CO_RETURN_IF_REFUSED(download);
  if (IsFolder((*download)->found().entry()))
    co_return Invalid(absl::StrCat(text::Quote(request.path()), " is a folder. List it instead."));
  http::Response response = http::TextResponse("", "application/octet-stream");
  response.streamed_bytes = (*download)->bytes();
  response.next_piece = std::bind_front(NextPieceOfFile, *download);
  co_return response;
}

bool LacksRoom(const Problem& problem) {
  return KindOf(problem) == ProblemKind::kTooLarge ||
         json::Parse(problem.fields_json()).value_or(nullptr)["diskFull"] == true;
}

Task<Answer<>> StoreFile(const Sandbox& sandbox, Upload upload, json::Array& stored) {
  const std::filesystem::path path = upload.path = AbsolutePath(upload.path);
  Answer<Value> written =
      co_await sandbox.sessions().WriteFile(sandbox.access(), std::move(upload));
  // The SDKs have an error of their own for this.
  if (!written && LacksRoom(written.error())) written.error().set_status(507);
  CO_RETURN_IF_REFUSED(written);
  stored.emplace_back(
      Object{{"name", path.filename().native()}, {"type", "file"}, {"path", path.native()}});
  co_return {};
}

Task<Answer<>> StoreForm(const Sandbox& sandbox, http::Request& received, const std::string& path,
                         json::Array& stored) {
  http::FormReader form(received);
  for (;;) {
    Answer<std::optional<http::FormReader::Part>> part = co_await form.NextPart();
    CO_RETURN_IF_REFUSED(part);
    if (!*part) co_return {};
    if ((*part)->name != "file" || stored.size() == kMostParts)
      co_return Invalid("Send at most 10,000 parts, each named \"file\".");
    Upload upload = {.path = path.empty() ? (*part)->filename.value_or("") : path,
                     .rest = std::bind_front(&http::FormReader::Read, &form)};
    while (upload.rest && upload.content.size() < kSmallPartBytes) {
      Answer<std::string> piece = co_await form.Read();
      CO_RETURN_IF_REFUSED(piece);
      if (piece->empty()) upload.rest = nullptr;
      upload.content += *piece;
    }
    CO_RETURN_IF_REFUSED(co_await StoreFile(sandbox, std::move(upload), stored));
  }
}

Responding UploadFiles(const Backend& backend, http::Request received) {
  Query query = ParseQuery(received.query);
  Answer<Sandbox> sandbox = co_await EnterForFiles(backend, received.origin, query);
  CO_RETURN_IF_REFUSED(sandbox);
  json::Array stored;
  if (http::IsForm(received.origin.headers)) {
    CO_RETURN_IF_REFUSED(co_await StoreForm(*sandbox, received, query["path"], stored));
  } else {
    Upload upload = {.path = query["path"],
                     .content = std::move(received.body),
                     .rest = std::move(received.rest_of_body)};
    if (received.body_bytes < kMaxUploadBytes) upload.bytes = received.body_bytes;
    CO_RETURN_IF_REFUSED(co_await StoreFile(*sandbox, std::move(upload), stored));
  }
  co_return http::JsonResponse(std::move(stored));
}

}  // namespace

void AddFileRoutes(http::Router& router, const Backend& backend) {
  router.Add(CallRoute(backend, "/filesystem.Filesystem/Stat", StatPath));
  router.Add(CallRoute(backend, "/filesystem.Filesystem/MakeDir", MakeDirectory));
  router.Add(CallRoute(backend, "/filesystem.Filesystem/Move", MovePath));
  router.Add(CallRoute(backend, "/filesystem.Filesystem/Remove", RemovePath));
  router.Add(CallRoute(backend, "/filesystem.Filesystem/ListDir", ListDirectory));
  router.Add({.method = "GET",
              .path = "/files",
              .handler = std::bind_front(DownloadFile, std::cref(backend)),
              .refusal = SandboxRefusal});
  router.Add({.method = "POST",
              .path = "/files",
              .max_body_bytes = kMaxUploadBytes,
              .handler = std::bind_front(UploadFiles, std::cref(backend)),
              .streams_body = true,
              .refusal = SandboxRefusal});
}

}  // namespace tollbox::gateway::e2b
