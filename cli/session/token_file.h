#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// What this machine remembers of the sessions and snapshots that it made. A wallet has no other way
// back to them than their tokens.
namespace tollbox::cli {

struct KeptSession {
  std::string name;
  std::string id;
  // Empty for one that is reached with the API key that started it.
  std::string token;
};

struct KeptSnapshot {
  std::string id;
  // That of the session which it was taken from.
  std::string token;
  absl::Time expiry;
};

struct Tokens {
  // By its name or its id.
  const KeptSession* FindSession(std::string_view word) const;
  // Makes it the newest. An older one that had the name is now known by its short id.
  void AddSession(KeptSession session);
  void ForgetSession(std::string_view id);
  // Empty if it is not known.
  std::string TokenOfSnapshot(std::string_view id) const;

  // Oldest first.
  std::vector<KeptSession> sessions;
  std::vector<KeptSnapshot> snapshots;
};

// Up to 64 letters, digits, `-` and `_`, so it needs no escape in a route, a prompt or a command.
bool IsPlainName(std::string_view word);
// The name of a session that was given none.
std::string ShortId(std::string_view id);

// One gateway's Tokens, in a private file below $XDG_STATE_HOME. Many processes may use it at once.
class TokenFile {
 public:
  static absl::StatusOr<TokenFile> For(std::string_view gateway_url);

  absl::StatusOr<Tokens> Read() const;
  // Also drops the snapshots that have expired.
  absl::Status Update(absl::FunctionRef<void(Tokens&)> change) const;

 private:
  std::string url_;
  std::filesystem::path path_;
};

}  // namespace tollbox::cli
