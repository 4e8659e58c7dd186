#include "executor-svc/guest/protocol.h"

#include <charconv>
#include <utility>

namespace tollbox::executor::guest {
namespace {

constexpr size_t kIntegerBytes = 4;
constexpr size_t kEntryFields = 5;
constexpr size_t kHeaderBytes = 1 + 2 * kIntegerBytes;

void AppendInteger(std::string& bytes, size_t number) {
  for (size_t i = 0; i < kIntegerBytes; ++i) bytes += static_cast<char>(number >> (8 * i));
}

uint32_t ReadInteger(std::string_view bytes) {
  uint32_t number = 0;
  for (size_t i = 0; i < kIntegerBytes; ++i) {
    number |= uint32_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  }
  return number;
}

template <typename Fields>
std::string PackAll(const Fields& fields) {
  std::string payload;
  for (const std::string_view field : fields) {
    AppendInteger(payload, field.size());
    payload += field;
  }
  return payload;
}

template <typename Number>
std::optional<Number> ParseDigits(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

std::string PackEntry(const Entry& entry) {
  return Pack({entry.name, std::to_string(entry.mode), std::to_string(entry.size),
               std::to_string(entry.modified_ms), entry.link_target});
}

}  // namespace

std::string Encode(const Frame& frame) {
  return EncodeHeader(frame.type, frame.id, frame.payload.size()) + frame.payload;
}

std::string EncodeHeader(Type type, uint32_t id, size_t payload_bytes) {
  std::string bytes(1, static_cast<char>(type));
  AppendInteger(bytes, id);
  AppendInteger(bytes, payload_bytes);
  return bytes;
}

void Decoder::Feed(std::string_view bytes) {
  if (broken_) return;
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += bytes;
}

std::optional<Frame> Decoder::Next() {
  const std::string_view rest = std::string_view(buffer_).substr(consumed_);
  if (rest.size() < kHeaderBytes) return std::nullopt;
  const auto type = static_cast<Type>(rest[0]);
  const size_t length = ReadInteger(rest.substr(1 + kIntegerBytes));
  broken_ = type < Type::kStart || type > Type::kIdle || length > kMaxPayloadBytes;
  if (broken_ || rest.size() < kHeaderBytes + length) return std::nullopt;
  consumed_ += kHeaderBytes + length;
  return Frame{type, ReadInteger(rest.substr(1)), std::string(rest.substr(kHeaderBytes, length))};
}

std::string Pack(std::initializer_list<std::string_view> fields) { return PackAll(fields); }

std::optional<std::vector<std::string>> Unpack(std::string_view payload) {
  std::vector<std::string> fields;
  while (!payload.empty()) {
    if (payload.size() < kIntegerBytes) return std::nullopt;
    const size_t length = ReadInteger(payload);
    payload.remove_prefix(kIntegerBytes);
    if (length > payload.size()) return std::nullopt;
    fields.emplace_back(payload.substr(0, length));
    payload.remove_prefix(length);
  }
  return fields;
}

std::optional<uint32_t> ParseNumber(std::string_view text) { return ParseDigits<uint32_t>(text); }

std::optional<uint64_t> ParseSize(std::string_view text) { return ParseDigits<uint64_t>(text); }

std::string TerminalSize::Encode() const {
  return Pack({std::to_string(columns), std::to_string(rows)});
}

std::optional<TerminalSize> TerminalSize::Decode(std::string_view payload) {
  const auto fields = Unpack(payload);
  if (!fields || fields->size() != 2) return std::nullopt;
  const auto columns = ParseDigits<uint16_t>((*fields)[0]);
  const auto rows = ParseDigits<uint16_t>((*fields)[1]);
  if (!columns || !rows) return std::nullopt;
  return TerminalSize{*columns, *rows};
}

std::string Start::Encode() const {
  const std::string flags =
      std::string(kept ? "k" : "") + (paced ? "p" : "") + (has_results ? "r" : "");
  return Pack({PackAll(argv), PackAll(environment), folder, std::to_string(max_tasks), flags,
               terminal ? terminal->Encode() : "", std::to_string(port)});
}

std::optional<Start> Start::Decode(std::string_view payload) {
  const auto fields = Unpack(payload);
  if (!fields || fields->size() != 7) return std::nullopt;
  auto argv = Unpack((*fields)[0]);
  auto environment = Unpack((*fields)[1]);
  const auto max_tasks = ParseNumber((*fields)[3]);
  const auto port = ParseDigits<uint16_t>((*fields)[6]);
  if (!argv || !environment || !max_tasks || !port || (argv->empty() && *port == 0))
    return std::nullopt;
  const std::string& flags = (*fields)[4];
  return Start{.argv = *std::move(argv),
               .environment = *std::move(environment),
               .folder = (*fields)[2],
               .max_tasks = *max_tasks,
               .kept = flags.contains('k'),
               .paced = flags.contains('p'),
               .terminal = TerminalSize::Decode((*fields)[5]),
               .has_results = flags.contains('r'),
               .port = *port};
}

std::string FileRequest::Encode() const {
  return Pack({path, staged, std::to_string(offset), std::to_string(length),
               mode ? std::to_string(*mode) : "", bytes});
}

std::optional<FileRequest> FileRequest::Decode(std::string_view payload) {
  auto fields = Unpack(payload);
  if (!fields || fields->size() != 6) return std::nullopt;
  const auto offset = ParseSize((*fields)[2]);
  const auto length = ParseNumber((*fields)[3]);
  if (!offset || !length) return std::nullopt;
  return FileRequest{
      (*fields)[0],           (*fields)[1], *offset, *length, ParseNumber((*fields)[4]),
      std::move((*fields)[5])};
}

std::string Exited::Encode() const {
  return {static_cast<char>(code), static_cast<char>((disk_full ? 1 : 0) | (out_of_tasks ? 2 : 0))};
}

std::optional<Exited> Exited::Decode(std::string_view payload) {
  if (payload.size() != 2) return std::nullopt;
  return Exited{static_cast<uint8_t>(payload[0]), (payload[1] & 1) != 0, (payload[1] & 2) != 0};
}

std::string Listing::Encode() const {
  std::string payload = PackEntry(entry);
  for (const Entry& child : children) payload += PackEntry(child);
  return payload;
}

std::optional<Listing> Listing::Decode(std::string_view payload) {
  const auto fields = Unpack(payload);
  if (!fields || fields->empty() || fields->size() % kEntryFields != 0) return std::nullopt;
  Listing listing;
  for (size_t i = 0; i < fields->size(); i += kEntryFields) {
    const auto mode = ParseNumber((*fields)[i + 1]);
    const auto size = ParseSize((*fields)[i + 2]);
    const auto modified_ms = ParseSize((*fields)[i + 3]);
    if (!mode || !size || !modified_ms) return std::nullopt;
    (i == 0 ? listing.entry : listing.children.emplace_back()) = {(*fields)[i], *mode, *size,
                                                                  *modified_ms, (*fields)[i + 4]};
  }
  return listing;
}

}  // namespace tollbox::executor::guest
