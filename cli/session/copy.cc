#include "cli/session/copy.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <charconv>
#include <cstring>

#include "cli/session/archive.h"
#include "cli/session/terminal.h"
#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

using PieceSink = std::function<absl::Status(std::string_view)>;

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// A path's last part, or nothing if that is no name.
std::string LastName(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  const std::string_view last = path.substr(path.rfind('/') + 1);
  return last == "." || last == ".." ? "" : std::string(last);
}

// Near enough to show progress by.
int64_t EstimateTarBytes(const fs::path& folder) {
  constexpr int64_t kBlock = 512;
  int64_t bytes = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    struct stat status{};
    const bool is_file = lstat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode);
    bytes += kBlock + (is_file ? (status.st_size + kBlock - 1) / kBlock * kBlock : 0);
  }
  return bytes;
}

// The requests of one copy, which a signal cancels.
class Copier {
 public:
  explicit Copier(SessionClient& client) : client_(client) {
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  }

  int64_t bytes() const { return bytes_; }

  // Whether there is a folder at a place that may not exist yet.
  absl::StatusOr<bool> IsFolder(const RemotePath& place) {
    ABSL_ASSIGN_OR_RETURN(const Reply reply, client_.Send(Peek(place)));
    // A policy may allow a write where it refuses a read.
    if (reply.status == 404 || reply.status == 403) return false;
    if (!reply.ok()) return client_.Refusal(reply);
    return reply.json["entries"].AsArray() != nullptr;
  }

  // A folder gives its listing, and a file its first byte.
  Request Peek(const RemotePath& place) { return To("GET", place.Route() + "?length=1"); }

  absl::Status SendFile(const std::string& from, const struct stat& status, const RemotePath& to) {
    const UniqueFd file(open(from.c_str(), O_RDONLY | O_CLOEXEC));
    const auto unreadable = [&](const char* why) {
      return absl::FailedPreconditionError(absl::StrCat("cannot read ", from, ": ", why));
    };
    if (!file.valid()) return unreadable(std::strerror(errno));
    const auto read_piece = [&](std::span<char> buffer) -> absl::StatusOr<size_t> {
      const size_t wanted = std::min<size_t>(buffer.size(), status.st_size - bytes_);
      const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), wanted));
      if (count < 0) return unreadable(std::strerror(errno));
      if (count == 0 && wanted > 0) return unreadable("it shrank meanwhile");
      return static_cast<size_t>(count);
    };
    return Upload(absl::StrFormat("%s?mode=%03o", to.Route(), status.st_mode & ACCESSPERMS),
                  {.read = read_piece, .bytes = status.st_size}, from, status.st_size);
  }

  absl::Status SendFolder(const std::string& from, mode_t mode, const RemotePath& to) {
    ABSL_ASSIGN_OR_RETURN(TarProcess tar, TarProcess::Pack(from));
    const absl::Cleanup remove = [this] { RemoveRemoteTar(); };
    ABSL_RETURN_IF_ERROR(Upload(remote_tar_.Route(),
                                {.read = std::bind_front(&TarProcess::Read, &tar)}, from,
                                EstimateTarBytes(from)));
    client_.console().Doing("Unpacking " + to.path.string());
    const std::string folder = ShellQuote(to.path.native());
    // A folder that is there keeps its mode, as /workspace must.
    return RunRemotely(absl::StrFormat(
        "mkdir -p -m %03o %s && cd %s && tar -xpf %s --no-same-owner --no-overwrite-dir",
        (mode & ACCESSPERMS) | S_IRWXU, folder, folder, remote_tar_.path.native()));
  }

  absl::Status ReceiveFile(const std::string& route, const fs::path& to, mode_t mode,
                           std::optional<std::string_view> digest = std::nullopt) {
    ABSL_RETURN_IF_ERROR(CheckDownloadPlace(to));
    StagingFolder staging(FolderOf(to));
    ABSL_RETURN_IF_ERROR(staging.Create());
    const UniqueFd file(
        open(staging.content().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file.valid()) return absl::ErrnoToStatus(errno, "cannot write " + to.string());
    crypto::Sha256Stream hash;
    ABSL_RETURN_IF_ERROR(Download(route, to, [&](std::string_view piece) {
      if (digest) hash.Add(piece);
      return WriteWhole(file.get(), piece, to.native());
    }));
    if (digest && SnapshotDigest(hash) != *digest) {
      return absl::DataLossError("what arrived does not have the snapshot's digest; try again");
    }
    return MergeFolder(staging.content(), to);
  }

  // Only its folder's listing has it. A link's is of no use, and a long listing may leave it out.
  absl::StatusOr<mode_t> ModeOf(const RemotePath& file) {
    const RemotePath folder = {.path = file.path.parent_path()};
    ABSL_ASSIGN_OR_RETURN(const Reply listing, client_.Send(Peek(folder)));
    mode_t mode = DEFFILEMODE;
    const json::Array* entries = listing.json["entries"].AsArray();
    if (entries == nullptr) return mode;
    for (const json::Value& entry : *entries) {
      if (entry["name"].Text() != file.name || entry["type"].Text() != "file") continue;
      const std::string_view octal = entry["mode"].Text();
      std::from_chars(octal.begin(), octal.end(), mode, 8);
    }
    return mode & ACCESSPERMS;
  }

  absl::Status ReceiveFolder(const RemotePath& from, const fs::path& to) {
    std::error_code error;
    const bool exists = fs::exists(fs::symlink_status(to, error));
    if (exists && !fs::is_directory(fs::symlink_status(to, error))) {
      return absl::InvalidArgumentError(to.string() + " is in the way, and is not a folder");
    }
    StagingFolder staging(exists ? to : FolderOf(to));
    ABSL_RETURN_IF_ERROR(staging.Create());
    fs::create_directory(staging.content(), error);
    ABSL_ASSIGN_OR_RETURN(TarProcess tar, TarProcess::Unpack(staging.content()));

    client_.console().Doing("Packing " + from.path.string());
    const absl::Cleanup remove = [this] { RemoveRemoteTar(); };
    ABSL_RETURN_IF_ERROR(RunRemotely(absl::StrCat(
        "cd ", ShellQuote(from.path.native()), " && tar -cf ", remote_tar_.path.native(),
        " --exclude=", remote_tar_.path.filename().native(), " .")));
    ABSL_RETURN_IF_ERROR(
        Download(remote_tar_.Route(), to, std::bind_front(&TarProcess::Write, &tar)));
    ABSL_RETURN_IF_ERROR(tar.Finish());
    return MergeFolder(staging.content(), to);
  }

 private:
  Request To(std::string method, std::string_view path, const json::Value& body = {}) {
    Request request = client_.To(std::move(method), path, body);
    request.cancelled = [this] { return interrupted_ |= signals_.Take().has_value(); };
    return request;
  }

  void Count(size_t more, std::string_view activity, int64_t total) {
    bytes_ += static_cast<int64_t>(more);
    std::string line = absl::StrCat(activity, ": ", FormatSize(bytes_));
    if (total >= bytes_ && total > 0) {
      absl::StrAppend(&line, " of ", FormatSize(total), " (", bytes_ * 100 / total, "%)");
    }
    client_.console().Doing(line);
  }

  absl::Status Upload(std::string_view route, const http_client::Source& source,
                      const fs::path& name, int64_t total) {
    const std::string activity = "Sending " + ProgressName(name);
    Request request = To("PUT", route);
    request.source = source;
    request.source->read = [&](std::span<char> buffer) {
      absl::StatusOr<size_t> count = source.read(buffer);
      Count(count.value_or(0), activity, total);
      return count;
    };
    return client_.Call(request).status();
  }

  absl::Status Download(std::string_view route, const fs::path& name, const PieceSink& sink) {
    const std::string activity = "Receiving " + ProgressName(name);
    Request request = To("GET", route);
    request.sink = [&](const http_client::Response& head, std::string_view piece) {
      int64_t total = 0;
      Count(piece.size(), activity,
            absl::SimpleAtoi(head.Header("content-length"), &total) ? total : 0);
      return sink(piece);
    };
    return client_.Call(request).status();
  }

  // A status line that wraps cannot be wiped.
  static std::string ProgressName(const fs::path& path) {
    return std::string(text::DropCutCharacter(LastName(path.native()).substr(0, 24)));
  }

  // In the background, where it has no time limit.
  absl::Status RunRemotely(const std::string& command) {
    ABSL_ASSIGN_OR_RETURN(
        json::Value state,
        client_.Buy(To("POST", "/exec", json::Object{{"command", command}, {"background", true}})));
    if (!IsPlainName(state["commandId"].Text())) {
      return absl::DataLossError("the reply has no commandId; is that URL a Tollbox gateway?");
    }
    const std::string path = absl::StrCat("/commands/", state["commandId"].Text());
    absl::Cleanup kill = [&] { CleanUp(path); };
    while (state["running"].AsBool() == true) {
      ABSL_ASSIGN_OR_RETURN(state, client_.Call(To("GET", path + "?waitMs=50000")));
    }
    std::move(kill).Cancel();
    if (state["exitCode"].AsInteger() == 0) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "the session's tar ended with exit code ", state["exitCode"].AsInteger().value_or(-1), ": ",
        absl::StripAsciiWhitespace(state["stderr"].Text().substr(0, 1 << 10))));
  }

  void RemoveRemoteTar() { CleanUp(remote_tar_.Route()); }

  // It goes on after a signal, but not after a second one.
  void CleanUp(std::string_view path) {
    Request request = client_.To("DELETE", path);
    request.cancelled = [this] { return signals_.Take().has_value(); };
    client_.SendOnce(request).IgnoreError();
  }

  SessionClient& client_;
  SignalCatcher signals_{SignalCatcher::Interruptions()};
  bool interrupted_ = false;
  const RemotePath remote_tar_ = {.path =
                                      absl::StrCat("/tmp/.tollbox-", crypto::RandomUuid(), ".tar")};
  int64_t bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::optional<RemotePath>> RemotePath::Parse(std::string_view word) {
  const size_t colon = word.find_first_of(":/");
  if (colon == std::string_view::npos || word[colon] != ':') return std::nullopt;
  std::string_view rest = word.substr(colon + 1);
  RemotePath place = {.session = std::string(word.substr(0, colon)),
                      .path = rest.starts_with('/') ? "/" : "/workspace",
                      .ends_with_slash = rest.ends_with('/')};
  if (rest == "~" || rest.starts_with("~/")) {
    place.path = "/home/user";
    rest.remove_prefix(1);
  }
  place.name = LastName(rest);
  for (const std::string_view part : absl::StrSplit(rest, '/', absl::SkipEmpty())) {
    if (part == ".." || !text::IsValidUtf8(part)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a path in a session must be UTF-8 text with no `..` part, unlike ", text::Quote(word)));
    }
    if (part != ".") place.path /= part;
  }
  return place;
}

std::string RemotePath::Route() const {
  std::string route = "/files/";
  for (const char c : path.native()) {
    if (absl::ascii_isalnum(c) || std::string_view("/._-").contains(c)) {
      route += c;
    } else {
      absl::StrAppendFormat(&route, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return route;
}

absl::StatusOr<Copied> CopyToSession(SessionClient& client, const std::string& from,
                                     RemotePath to) {
  struct stat status{};
  if (stat(from.c_str(), &status) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", from, ": ", std::strerror(errno)));
  }
  if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
    return absl::InvalidArgumentError(
        from +
        " is neither a file nor a folder; for a stream, use `tollbox session run -- 'cat > FILE'`");
  }
  Copier copier(client);
  ABSL_ASSIGN_OR_RETURN(const bool into_folder, copier.IsFolder(to));
  if (const std::string name = LastName(from);
      !name.empty() && (into_folder || to.ends_with_slash)) {
    to.path /= name;
  }
  ABSL_RETURN_IF_ERROR(S_ISDIR(status.st_mode) ? copier.SendFolder(from, status.st_mode, to)
                                               : copier.SendFile(from, status, to));
  return Copied{to.path, copier.bytes()};
}

absl::StatusOr<Copied> CopyFromSession(SessionClient& client, const RemotePath& from,
                                       const std::string& to) {
  Copier copier(client);
  ABSL_ASSIGN_OR_RETURN(const json::Value found, client.Call(copier.Peek(from)));
  fs::path place = to;
  std::error_code error;
  if (to.ends_with('/')) fs::create_directories(place, error);
  // With no name this leaves a final slash, so a link that the user named is followed.
  if (to.ends_with('/') || fs::is_directory(place, error)) place /= from.name;
  if (found["entries"].AsArray() != nullptr) {
    ABSL_RETURN_IF_ERROR(copier.ReceiveFolder(from, place));
  } else {
    ABSL_ASSIGN_OR_RETURN(const mode_t mode, copier.ModeOf(from));
    ABSL_RETURN_IF_ERROR(copier.ReceiveFile(from.Route(), place, mode));
  }
  return Copied{place, copier.bytes()};
}

absl::StatusOr<Copied> DownloadSnapshot(SessionClient& client, std::string_view digest,
                                        const fs::path& to) {
  Copier copier(client);
  ABSL_RETURN_IF_ERROR(copier.ReceiveFile("/archive", to, S_IRUSR | S_IWUSR, digest));
  return Copied{to, copier.bytes()};
}

absl::Status CheckDownloadPlace(const fs::path& file) {
  // A download replaces the path, which must not happen to a device or a link.
  std::error_code error;
  const fs::file_status existing = fs::symlink_status(file, error);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    return absl::InvalidArgumentError(file.string() +
                                      " is in the way, and is not an ordinary file");
  }
  if (access(FolderOf(file).c_str(), W_OK | X_OK) == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write ", file.string(), ": ", std::strerror(errno)));
}

}  // namespace tollbox::cli
