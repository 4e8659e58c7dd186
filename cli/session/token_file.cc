#include "cli/session/token_file.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "cli/connection/connection.h"
#include "common/files/files.h"
#include "common/files/unique_fd.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"

namespace tollbox::cli {

const KeptSession* Tokens::FindSession(std::string_view word) const {
  const auto found = std::ranges::find_if(
      sessions, [&](const KeptSession& each) { return each.name == word || each.id == word; });
  return found == sessions.end() ? nullptr : &*found;
}

void Tokens::AddSession(KeptSession session) {
  ForgetSession(session.id);
  for (KeptSession& older : sessions) {
    if (older.name == session.name) older.name = ShortId(older.id);
  }
  sessions.push_back(std::move(session));
}

void Tokens::ForgetSession(std::string_view id) {
  std::erase_if(sessions, [&](const KeptSession& each) { return each.id == id; });
}

std::string Tokens::TokenOfSnapshot(std::string_view id) const {
  const auto found = std::ranges::find(snapshots, id, &KeptSnapshot::id);
  return found == snapshots.end() ? "" : found->token;
}

bool IsPlainName(std::string_view word) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  return !word.empty() && word.size() <= 64 && std::ranges::all_of(word, plain);
}

std::string ShortId(std::string_view id) { return std::string(id.substr(0, 8)); }

absl::StatusOr<TokenFile> TokenFile::For(std::string_view gateway_url) {
  std::filesystem::path state = Variable("XDG_STATE_HOME").value_or("");
  if (!state.is_absolute()) {
    const std::optional<std::string> home = Variable("HOME");
    if (!home) return absl::InvalidArgumentError("set HOME or XDG_STATE_HOME, to keep tokens in");
    state = *home + "/.local/state";
  }
  const std::string hash = absl::BytesToHexString(crypto::Sha256({gateway_url}).substr(0, 8));
  TokenFile file;
  file.url_ = gateway_url;
  file.path_ = state / "tollbox" / absl::StrCat("sessions-", hash, ".json");
  return file;
}

absl::StatusOr<Tokens> TokenFile::Read() const {
  const absl::StatusOr<std::string> text = files::Read(path_);
  if (absl::IsNotFound(text.status())) return Tokens();
  ABSL_RETURN_IF_ERROR(text.status());
  const json::Value kept = json::Parse(*text).value_or(nullptr);
  if (kept["sessions"].AsArray() == nullptr || kept["snapshots"].AsArray() == nullptr) {
    return absl::DataLossError(
        absl::StrCat(path_.string(), " is damaged; mend it, or move it away to start afresh"));
  }
  Tokens tokens;
  for (const json::Value& each : *kept["sessions"].AsArray()) {
    tokens.sessions.push_back({.name = std::string(each["name"].Text()),
                               .id = std::string(each["sessionId"].Text()),
                               .token = std::string(each["sessionToken"].Text())});
  }
  for (const json::Value& each : *kept["snapshots"].AsArray()) {
    tokens.snapshots.push_back(
        {.id = std::string(each["snapshotId"].Text()),
         .token = std::string(each["sessionToken"].Text()),
         .expiry = absl::FromUnixSeconds(each["expiry"].AsInteger().value_or(INT64_MAX))});
  }
  return tokens;
}

absl::Status TokenFile::Update(absl::FunctionRef<void(Tokens&)> change) const {
  const std::filesystem::path folder = path_.parent_path();
  // A failure to make it shows when it is opened.
  std::error_code error;
  std::filesystem::create_directories(folder.parent_path(), error);
  mkdir(folder.c_str(), 0700);
  // The file is replaced at each change, so the lock is on its folder.
  const UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.valid() || TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX)) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot keep tokens in ", folder.string(),
                                                   " (XDG_STATE_HOME names another place)"));
  }
  ABSL_ASSIGN_OR_RETURN(Tokens tokens, Read());
  change(tokens);

  json::Array sessions, snapshots;
  for (const auto& [name, id, token] : tokens.sessions) {
    sessions.emplace_back(json::Object{{"name", name}, {"sessionId", id}, {"sessionToken", token}});
  }
  for (const auto& [id, token, expiry] : tokens.snapshots) {
    if (expiry < absl::Now()) continue;
    snapshots.emplace_back(json::Object{
        {"snapshotId", id}, {"sessionToken", token}, {"expiry", absl::ToUnixSeconds(expiry)}});
  }
  const json::Value kept =
      json::Object{{"url", url_}, {"sessions", sessions}, {"snapshots", snapshots}};
  return files::WriteAtomically(path_, json::WritePretty(kept) + "\n");
}

}  // namespace tollbox::cli
