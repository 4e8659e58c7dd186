#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <string_view>

struct evp_pkey_st;

// Named Ed25519 keys for signed notes, in the text forms of Go's sumdb/note. A log's key is named
// after its origin, such as "example.com/log". Keys are cheap to copy, and safe from any thread.
namespace tollbox::tlog {

inline constexpr size_t kKeyIdBytes = 4;

// Not empty, valid UTF-8, and with no space, control character or "+".
bool IsValidKeyName(std::string_view name);

class VerifierKey {
 public:
  // Reads "<name>+<8 hex digits>+<base64>". Space around it is ignored.
  static absl::StatusOr<VerifierKey> Parse(std::string_view text);
  std::string ToString() const;

  const std::string& name() const { return name_; }
  // The four bytes that start each of this key's signatures in a note.
  const std::string& id() const { return id_; }
  bool Verify(std::string_view message, std::string_view signature) const;

 private:
  friend class SignerKey;
  VerifierKey(std::string_view name, std::string public_key);

  std::string name_;
  std::string public_key_;
  std::string id_;
};

class SignerKey {
 public:
  // InvalidArgument: the name is not valid.
  static absl::StatusOr<SignerKey> Generate(std::string_view name);
  // REQUIRES: a seed of 32 bytes.
  static absl::StatusOr<SignerKey> FromSeed(std::string_view name, std::string_view seed);
  // Reads "PRIVATE+KEY+<name>+<8 hex digits>+<base64>". An error never quotes the text.
  static absl::StatusOr<SignerKey> Parse(std::string_view text);
  // What Parse reads. It is the secret.
  std::string ToSecretString() const;

  const VerifierKey& verifier() const { return verifier_; }
  std::string Sign(std::string_view message) const;

 private:
  SignerKey(std::shared_ptr<evp_pkey_st> key, VerifierKey verifier)
      : key_(std::move(key)), verifier_(std::move(verifier)) {}

  std::shared_ptr<evp_pkey_st> key_;
  VerifierKey verifier_;
};

}  // namespace tollbox::tlog
