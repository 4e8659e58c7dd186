#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tollbox::executor {

// A bounded part of one output stream, read by offsets that count from the stream's start.
class Transcript {
 public:
  enum class Keep { kFirst, kLatest };

  struct Excerpt {
    std::string_view bytes;
    // Where the next read starts.
    int64_t end = 0;
    // Some bytes past the offset were dropped.
    bool truncated = false;
  };

  Transcript(Keep keep, size_t capacity) : keep_(keep), capacity_(capacity) {}

  void Append(std::string_view bytes);
  // Leaves out a character that was cut by a drop, or whose rest may be yet to come. The excerpt
  // lasts until the next Append.
  Excerpt Read(int64_t offset, bool ended) const;

  size_t size() const { return bytes_.size(); }

 private:
  const Keep keep_;
  const size_t capacity_;
  std::string bytes_;
  int64_t dropped_before_ = 0;
  bool dropped_after_ = false;
};

}  // namespace tollbox::executor
