#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tollbox::executor {

// A bounded part of one output stream, read by offsets that count from the stream's start.
class Transcript {
 public:
  // kFirstBytes is for output that need not be text, so it may end within a character.
  // kUnread is for bytes that pass through, and keeps what has not been discarded.
  enum class Keep { kFirst, kFirstBytes, kLatest, kUnread };

  struct Excerpt {
    std::string_view bytes;
    // Where the next read starts.
    int64_t end = 0;
    // Some bytes past the offset were dropped.
    bool truncated = false;
    // It stops short of what there is.
    bool cut = false;
  };

  Transcript(Keep keep, size_t capacity) : keep_(keep), capacity_(capacity) {}

  // Any bytes past the first `most` count as dropped.
  void Append(std::string_view bytes, size_t most = SIZE_MAX);
  // Our own last words, which need no room.
  void AddNotice(std::string_view notice) { bytes_ += notice; }
  // Leaves out a character that was cut by a drop, or whose rest may be yet to come. The excerpt
  // lasts until the next Append.
  Excerpt Read(int64_t offset, bool ended, size_t most = SIZE_MAX) const;
  void DiscardBefore(int64_t offset);

  size_t size() const { return bytes_.size(); }

 private:
  Keep keep_;
  size_t capacity_;
  std::string bytes_;
  int64_t dropped_before_ = 0;
  bool dropped_after_ = false;
};

}  // namespace tollbox::executor
