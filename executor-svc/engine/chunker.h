#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tollbox::executor {

// Cuts a stream into chunks at places that depend only on the bytes just before them. So after an
// edit, even one that moves all the rest, every chunk but one or two is as it was.
class Chunker {
 public:
  static constexpr size_t kMinBytes = 128 << 10, kMaxBytes = 2 << 20;

  void Add(std::string_view bytes) { pending_ += bytes; }
  // Gives nothing if more bytes are needed, or if the stream has `ended` and none is left.
  std::optional<std::string> Next(bool ended);

 private:
  std::string pending_;
};

}  // namespace tollbox::executor
