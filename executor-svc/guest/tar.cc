#include "executor-svc/guest/tar.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <numeric>
#include <string_view>

namespace tollbox::executor::guest {
namespace {

struct Field {
  size_t offset, length;
};
constexpr Field kName = {0, 100}, kMode = {100, 8}, kUser = {108, 8}, kGroup = {116, 8},
                kSize = {124, 12}, kTime = {136, 12}, kChecksum = {148, 8}, kType = {156, 1},
                kTarget = {157, 100}, kMagic = {257, 8};
constexpr char kExtended = 'x';
constexpr uint64_t kLargestOctal = 077777777777;
constexpr uint64_t kSandboxUser = 1000;
// Two paths, and a little more.
constexpr uint64_t kMaxExtendedBytes = 16 << 10;
constexpr size_t kNanosecondDigits = 9;

std::string Digits(uint64_t number, int base, size_t width) {
  std::string digits(24, '\0');
  digits.resize(std::to_chars(digits.data(), digits.data() + digits.size(), number, base).ptr -
                digits.data());
  return std::string(width - digits.size(), '0') + digits;
}

template <typename Number>
bool Parse(std::string_view text, Number& number, int base = 10) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  return error == std::errc() && end == text.end();
}

std::string_view TextIn(std::string_view block, Field field) {
  const std::string_view text = block.substr(field.offset, field.length);
  return text.substr(0, text.find('\0'));
}

uint64_t Checksum(std::string block) {
  block.replace(kChecksum.offset, kChecksum.length, kChecksum.length, ' ');
  return std::accumulate(block.begin(), block.end(), uint64_t{0},
                         [](uint64_t sum, unsigned char byte) { return sum + byte; });
}

std::string Block(const TarEntry& entry, char type) {
  std::string block(kTarBlockBytes, '\0');
  const auto put = [&](Field field, std::string_view text) {
    text.copy(&block[field.offset], field.length);
  };
  const auto put_octal = [&](Field field, uint64_t number) {
    put(field, Digits(std::min(number, kLargestOctal), 8, field.length - 1));
  };
  put(kName, entry.path);
  put_octal(kMode, entry.mode & 07777);
  put_octal(kUser, kSandboxUser);
  put_octal(kGroup, kSandboxUser);
  put_octal(kSize, entry.size);
  put_octal(kTime, std::max<int64_t>(entry.seconds, 0));
  put(kType, {&type, 1});
  put(kTarget, entry.target);
  put(kMagic, {"ustar\0"
               "00",
               kMagic.length});
  put_octal(kChecksum, Checksum(block));
  return block;
}

// "LENGTH name=value\n", where the length counts its own digits too.
std::string Record(std::string_view name, std::string_view value) {
  const std::string rest = " " + std::string(name) + "=" + std::string(value) + "\n";
  size_t length = rest.size();
  while (length != rest.size() + std::to_string(length).size()) ++length;
  return std::to_string(length) + rest;
}

bool ApplyRecords(std::string_view records, TarEntry& entry) {
  while (!records.empty()) {
    const size_t space = records.find(' '), equals = records.find('=');
    size_t length = 0;
    if (space >= equals || !Parse(records.substr(0, space), length) || length > records.size() ||
        length == 0 || equals >= length - 1) {
      return false;
    }
    const std::string_view name = records.substr(space + 1, equals - space - 1);
    const std::string_view value = records.substr(equals + 1, length - equals - 2);
    records.remove_prefix(length);
    if (name == "path") entry.path = value;
    if (name == "linkpath") entry.target = value;
    if (name == "size" && !Parse(value, entry.size)) return false;
    if (name != "mtime") continue;
    const size_t point = value.find('.');
    if (point == std::string_view::npos || value.size() - point - 1 != kNanosecondDigits ||
        !Parse(value.substr(0, point), entry.seconds) ||
        !Parse(value.substr(point + 1), entry.nanoseconds)) {
      return false;
    }
  }
  return true;
}

std::optional<TarEntry> ParseBlock(const std::string& block) {
  TarEntry entry = {.path = std::string(TextIn(block, kName)),
                    .type = static_cast<TarEntry::Type>(block[kType.offset]),
                    .target = std::string(TextIn(block, kTarget))};
  uint64_t checksum = 0;
  const bool sound = Parse(TextIn(block, kChecksum), checksum, 8) && checksum == Checksum(block) &&
                     Parse(TextIn(block, kMode), entry.mode, 8) &&
                     Parse(TextIn(block, kSize), entry.size, 8);
  return sound ? std::optional(entry) : std::nullopt;
}

}  // namespace

std::string EncodeTarHeader(const TarEntry& entry) {
  std::string records = Record("mtime", std::to_string(entry.seconds) + "." +
                                            Digits(entry.nanoseconds, 10, kNanosecondDigits));
  if (entry.path.size() > kName.length) records += Record("path", entry.path);
  if (entry.target.size() > kTarget.length) records += Record("linkpath", entry.target);
  if (entry.size > kLargestOctal) records += Record("size", std::to_string(entry.size));
  return Block({.path = "PaxHeader", .mode = 0644, .size = records.size()}, kExtended) + records +
         std::string(TarPadding(records.size()), '\0') +
         Block(entry, static_cast<char>(entry.type));
}

size_t TarPadding(uint64_t size) { return -size % kTarBlockBytes; }

std::string TarEnding() { return std::string(2 * kTarBlockBytes, '\0'); }

std::expected<std::optional<TarEntry>, int> ReadTarHeader(
    const std::function<bool(std::span<char>)>& read) {
  const auto malformed = std::unexpected(EBADMSG);
  std::string block(kTarBlockBytes, '\0');
  if (!read(block)) return malformed;
  if (block.find_first_not_of('\0') == std::string::npos) return std::nullopt;

  const std::optional<TarEntry> extended = ParseBlock(block);
  if (!extended || block[kType.offset] != kExtended || extended->size > kMaxExtendedBytes)
    return malformed;
  std::string records(extended->size + TarPadding(extended->size), '\0');
  if (!read(records) || !read(block)) return malformed;
  records.resize(extended->size);
  std::optional<TarEntry> entry = ParseBlock(block);
  if (!entry || !ApplyRecords(records, *entry)) return malformed;
  return entry;
}

}  // namespace tollbox::executor::guest
