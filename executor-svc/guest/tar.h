#pragma once

#include <cstdint>
#include <expected>
#include <functional>
#include <optional>
#include <span>
#include <string>

// The headers of a POSIX tar. Guests link this, so it uses only the standard library: an image need
// not have a tar of its own, and every image gives the same bytes for the same files.
namespace tollbox::executor::guest {

inline constexpr size_t kTarBlockBytes = 512;

struct TarEntry {
  enum class Type : char { kFile = '0', kHardLink = '1', kLink = '2', kFolder = '5', kPipe = '6' };
  bool operator==(const TarEntry&) const = default;

  std::string path;
  Type type = Type::kFile;
  // Its permissions.
  uint32_t mode = 0;
  // Of the content that follows the header, less its padding.
  uint64_t size = 0;
  // When it was last modified.
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;
  std::string target = {};
};

// An extended header with what the old fields cannot hold, and then the usual one.
std::string EncodeTarHeader(const TarEntry& entry);
// The zeros that follow `size` bytes of content.
size_t TarPadding(uint64_t size);
// What follows the last entry.
std::string TarEnding();

// Reads what EncodeTarHeader wrote, or nothing at the ending. `read` fills its span, or says that
// it cannot. Any input is safe. The error is EBADMSG.
std::expected<std::optional<TarEntry>, int> ReadTarHeader(
    const std::function<bool(std::span<char>)>& read);

}  // namespace tollbox::executor::guest
