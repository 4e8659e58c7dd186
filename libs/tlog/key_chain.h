#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "libs/tlog/keys.h"

namespace tollbox::tlog {

// The kind of entry by which a log's key hands over to the next. It has `previousKey` and `key`.
inline constexpr std::string_view kKeyKind = "key";

// A pinned key and its successors. Trust moves only forward: pinning a new key says nothing for the
// one before, which may have been stolen.
class KeyChain {
 public:
  explicit KeyChain(VerifierKey pinned) : links_{{std::move(pinned)}} {}

  // Offer a log's `key` entries with their proofs, oldest first. One counts only if the newest key
  // so far signed for it and is the key that it retires. Any other is skipped.
  void Follow(std::string_view entry, std::string_view proof);

  // The newest key that signed this checkpoint. A retired key counts only up to its handover.
  // Fails as OpenCheckpoint does.
  absl::StatusOr<VerifierKey> SignerOf(std::string_view checkpoint) const;

 private:
  struct Link {
    VerifierKey key;
    uint64_t last_size = UINT64_MAX;
  };
  std::vector<Link> links_;
};

}  // namespace tollbox::tlog
