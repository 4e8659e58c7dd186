#include "executor-svc/engine/transcript.h"

#include <algorithm>

#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

constexpr size_t kMaxContinuationBytes = 3;

bool IsContinuation(unsigned char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

void Transcript::Append(std::string_view bytes, size_t most) {
  if (keep_ != Keep::kLatest) most = std::min(most, capacity_ - bytes_.size());
  bytes_ += bytes.substr(0, most);
  dropped_after_ |= bytes.size() > most;
  if (bytes_.size() <= capacity_) return;
  size_t cut = bytes_.size() - capacity_;
  const size_t last_cut = std::min(cut + kMaxContinuationBytes, bytes_.size());
  while (cut < last_cut && IsContinuation(bytes_[cut])) ++cut;
  bytes_.erase(0, cut);
  dropped_before_ += static_cast<int64_t>(cut);
}

Transcript::Excerpt Transcript::Read(int64_t offset, bool ended, size_t most) const {
  const int64_t start = std::clamp(offset, dropped_before_, dropped_before_ + std::ssize(bytes_));
  std::string_view bytes = std::string_view(bytes_).substr(start - dropped_before_);
  const bool cut = bytes.size() > most;
  bytes = bytes.substr(0, most);
  if (keep_ != Keep::kUnread && (!ended || cut || (dropped_after_ && keep_ != Keep::kFirstBytes))) {
    bytes = text::DropCutCharacter(bytes);
  }
  return {.bytes = bytes,
          .end = start + std::ssize(bytes),
          .truncated = (dropped_after_ && !cut) || offset < dropped_before_,
          .cut = cut};
}

void Transcript::DiscardBefore(int64_t offset) {
  const int64_t count = std::clamp<int64_t>(offset - dropped_before_, 0, std::ssize(bytes_));
  bytes_.erase(0, count);
  dropped_before_ += count;
}

}  // namespace tollbox::executor
