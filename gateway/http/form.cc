#include "gateway/http/form.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <httplib.h>

#include <boost/beast/http/rfc7230.hpp>

#include "gateway/http/body.h"

namespace tollbox::gateway::http {
namespace {

constexpr size_t kMaxSkippedBytes = 1 << 20;
// The parser keeps what it cannot yet make sense of, and sets no bound of its own.
constexpr size_t kMaxUndecidedBytes = 64 << 10;
constexpr size_t kMaxFormParts = 10'000;

std::unexpected<Problem> BadForm(std::string_view why) {
  return Refuse(ProblemKind::kInvalid, "invalid_request",
                absl::StrCat("The body is not the form that its Content-Type says: ", why,
                             ". Let your HTTP client write both, or send the bytes alone as "
                             "application/octet-stream."));
}

// `header` is like `form-data; name="file"`.
std::optional<std::string> HeaderParameter(std::string_view header, std::string_view name) {
  header.remove_prefix(std::min(header.find(';'), header.size()));
  for (const auto& [key, value] : boost::beast::http::param_list(header)) {
    if (absl::EqualsIgnoreCase(std::string_view(key), name)) return std::string(value);
  }
  return std::nullopt;
}

// The library's own reading cuts a filename at each ";" and "=".
Answer<FormReader::Part> PartOf(const httplib::FormData& head) {
  Headers headers;
  for (const auto& [name, value] : head.headers) {
    headers.emplace_back(absl::AsciiStrToLower(name), value);
  }
  const Answer<bool> compressed = ReadBodyHeaders("POST", headers);
  if (!compressed) return std::unexpected(compressed.error());
  if (*compressed) {
    return UnsupportedBody("A part of a form cannot have a Content-Encoding. Compress the body.");
  }
  const std::string_view disposition = FindHeader(headers, "content-disposition");
  std::optional<std::string> name = HeaderParameter(disposition, "name");
  if (!name) return BadForm("a part has no name");
  FormReader::Part part{*std::move(name), HeaderParameter(disposition, "filename")};
  if (const auto extended = HeaderParameter(disposition, "filename*")) {
    part.filename = httplib::decode_path_component(extended->substr(extended->rfind('\'') + 1));
  } else if (part.filename) {
    // The only escapes that HTML's forms have.
    absl::StrReplaceAll({{"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}}, &*part.filename);
  }
  return part;
}

}  // namespace

// The library decodes percent escapes in a part's headers, where "a%20b" is a name like any other.
// So every percent sign is escaped on its way in, and the escapes are taken out of content again.
struct FormReader::Parser {
  Answer<> Take(std::string_view piece, std::deque<Event>& events) {
    const std::string escaped = absl::StrReplaceAll(piece, {{"%", "%25"}});
    undecided_bytes += piece.size();
    Answer<> refusal = BadForm("a part's headers cannot be read");
    const auto on_head = [&](const httplib::FormData& head) {
      Answer<Part> part =
          ++parts > kMaxFormParts ? BadForm("it has over 10,000 parts") : PartOf(head);
      if (!part) {
        refusal = std::unexpected(part.error());
        return false;
      }
      undecided_bytes = 0;
      events.emplace_back(*std::move(part));
      return true;
    };
    const auto on_content = [&](const char* bytes, size_t size) {
      undecided_bytes = 0;
      std::string content = Unescape({bytes, size});
      if (!content.empty()) events.emplace_back(std::move(content));
      return true;
    };
    if (!library.parse(escaped.data(), escaped.size(), on_head, on_content)) return refusal;
    if (undecided_bytes > kMaxUndecidedBytes) return BadForm("its boundary is not there");
    return {};
  }

  std::string Unescape(std::string_view escaped) {
    std::string content;
    while (!escaped.empty()) {
      const size_t dropped = std::min(escape_left, escaped.size());
      escaped.remove_prefix(dropped);
      escape_left -= dropped;
      const size_t percent = escaped.find('%');
      content += escaped.substr(0, percent);
      if (percent == std::string_view::npos) break;
      content += '%';
      escaped.remove_prefix(percent + 1);
      escape_left = 2;
    }
    return content;
  }

  httplib::detail::FormDataParser library;
  bool has_boundary = false;
  size_t parts = 0;
  size_t undecided_bytes = 0;
  // An escape may end in the next piece.
  size_t escape_left = 0;
};

bool IsForm(const Headers& headers) {
  return absl::StartsWithIgnoreCase(FindHeader(headers, "content-type"), "multipart/form-data");
}

FormReader::FormReader(Request& request)
    : parser_(std::make_unique<Parser>()),
      start_(std::move(request.body)),
      rest_(std::move(request.rest_of_body)) {
  std::string boundary;
  parser_->has_boundary = httplib::detail::parse_multipart_boundary(
      std::string(FindHeader(request.origin.headers, "content-type")), boundary);
  parser_->library.set_boundary(std::move(boundary));
}

FormReader::~FormReader() = default;

Task<Answer<std::optional<FormReader::Part>>> FormReader::NextPart() {
  for (;;) {
    CO_RETURN_IF_REFUSED(co_await Fill());
    if (events_.empty()) co_return std::nullopt;
    Event event = std::move(events_.front());
    events_.pop_front();
    if (Part* part = std::get_if<Part>(&event)) co_return std::move(*part);
    CO_RETURN_IF_REFUSED(Skip(std::get<std::string>(event).size()));
  }
}

Task<Answer<std::string>> FormReader::Read() {
  CO_RETURN_IF_REFUSED(co_await Fill());
  if (events_.empty() || std::holds_alternative<Part>(events_.front())) co_return "";
  std::string piece = std::get<std::string>(std::move(events_.front()));
  events_.pop_front();
  co_return piece;
}

Task<Answer<>> FormReader::Fill() {
  if (!parser_->has_boundary) co_return BadForm("that header names no boundary");
  while (events_.empty() && !ended_) {
    Answer<std::string> piece = std::exchange(start_, {});
    if (piece->empty() && rest_) piece = co_await rest_();
    CO_RETURN_IF_REFUSED(piece);
    const bool closed = parser_->library.is_valid();
    if (piece->empty() && !closed) co_return BadForm("it ends before its last boundary");
    ended_ = piece->empty();
    // What follows the last boundary means nothing, but a checksum may come after it.
    CO_RETURN_IF_REFUSED(closed ? Skip(piece->size()) : parser_->Take(*piece, events_));
  }
  co_return {};
}

Answer<> FormReader::Skip(size_t bytes) {
  skipped_ += bytes;
  if (skipped_ <= kMaxSkippedBytes) return {};
  return Refuse(ProblemKind::kTooLarge, "too_large",
                "The form holds over 1 MiB that this route has no use for. Send only the file.");
}

}  // namespace tollbox::gateway::http
