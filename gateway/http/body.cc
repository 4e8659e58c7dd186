#include "gateway/http/body.h"

#include <absl/log/absl_check.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <zlib.h>

#include <array>

#include "libs/text/text.h"

namespace tollbox::gateway::http {
namespace {

// Added to the window's size, it makes zlib take gzip's header as well as its own.
constexpr int kEitherHeader = 32;

// What all headers of that name list, in lower case, less the names for "unchanged".
std::vector<std::string> CodingsOf(const Headers& headers, std::string_view name) {
  std::vector<std::string> codings;
  for (const auto& [found, value] : headers) {
    if (found != name) continue;
    for (const std::string_view item : absl::StrSplit(value, ',', absl::SkipWhitespace())) {
      codings.push_back(absl::AsciiStrToLower(absl::StripAsciiWhitespace(item)));
    }
  }
  for (const char* unchanged : {"identity", "binary", "8bit", "7bit"}) {
    std::erase(codings, unchanged);
  }
  return codings;
}

std::unexpected<Problem> UnknownCoding(std::string_view header,
                                       const std::vector<std::string>& codings) {
  std::unexpected<Problem> refusal = UnsupportedBody(
      absl::StrCat(header, " ", text::Quote(absl::StrJoin(codings, ", ")),
                   " is not supported. Send the body as it is, or with Content-Encoding: gzip."));
  job::v1::Header& accepted = *refusal.error().add_headers();
  accepted.set_name("Accept-Encoding");
  accepted.set_value("gzip, deflate");
  return refusal;
}

}  // namespace

std::unexpected<Problem> BodyTooLarge(size_t limit) {
  return Refuse(
      ProblemKind::kTooLarge, "too_large",
      absl::StrCat("The body must be at most ", limit,
                   " bytes here, once it is decompressed. To send more data, start a "
                   "session with POST /sessions, and upload it with PUT "
                   "/sessions/{id}/files/{path}, which takes as much as the session's "
                   "disk holds. Over MCP, send it in parts with sandbox_write_file and append."));
}

std::unexpected<Problem> UnsupportedBody(std::string_view detail) {
  Problem problem = MakeProblem(ProblemKind::kInvalid, "unsupported_media_type", detail);
  problem.set_status(415);
  return std::unexpected(std::move(problem));
}

Inflater::Inflater(size_t limit) : limit_(limit), stream_(std::make_unique<z_stream>()) {
  ABSL_CHECK(inflateInit2(stream_.get(), MAX_WBITS + kEitherHeader) == Z_OK);
}

Inflater::~Inflater() { inflateEnd(stream_.get()); }

bool Inflater::NeedsInput() const { return stream_->avail_in == 0 && !has_last_; }

bool Inflater::IsDone() const { return stream_->avail_in == 0 && has_last_ && between_members_; }

void Inflater::Feed(std::string compressed, bool last) {
  input_ = std::move(compressed);
  has_last_ = last;
  stream_->next_in = reinterpret_cast<Bytef*>(input_.data());
  stream_->avail_in = static_cast<uInt>(input_.size());
}

Answer<std::string> Inflater::Next() {
  if (between_members_ && stream_->avail_in == 0) return "";
  if (between_members_) inflateReset(stream_.get());
  std::array<char, 32 << 10> piece;
  stream_->next_out = reinterpret_cast<Bytef*>(piece.data());
  stream_->avail_out = piece.size();
  const int status = inflate(stream_.get(), Z_NO_FLUSH);
  between_members_ = status == Z_STREAM_END;
  const bool awaits_more = status == Z_BUF_ERROR && !has_last_;
  if (status != Z_OK && !between_members_ && !awaits_more) {
    return Refuse(ProblemKind::kInvalid, "invalid_request",
                  absl::StrCat("The body is not compressed as its Content-Encoding says: ",
                               stream_->msg != nullptr ? stream_->msg : "it is cut short",
                               ". Compress all of it with gzip, or leave that header out."));
  }
  const size_t size = piece.size() - stream_->avail_out;
  inflated_ += size;
  if (inflated_ > limit_) return BodyTooLarge(limit_);
  return std::string(piece.data(), size);
}

Answer<> CheckJsonBody(const Headers& headers, std::string_view body) {
  const std::string type = absl::AsciiStrToLower(FindHeader(headers, "content-type"));
  const bool is_form = type.starts_with("multipart/") && body.starts_with("--");
  const bool is_foreign_text = type.contains("charset=") && !type.contains("utf-8") &&
                               (body.contains('\0') || !text::IsValidUtf8(body));
  if (!is_form && !is_foreign_text) return {};
  return UnsupportedBody(absl::StrCat(
      "Content-Type ", text::Quote(type), " is not supported here. Send JSON, in UTF-8.",
      is_form ? " Files go in its `files`, or to PUT /sessions/{id}/files/{path}." : ""));
}

Answer<bool> ReadBodyHeaders(std::string_view method, const Headers& headers) {
  const auto has = [&](std::string_view name) {
    return !FindHeader(headers, absl::AsciiStrToLower(name)).empty();
  };
  if (const auto codings = CodingsOf(headers, "transfer-encoding");
      !codings.empty() && codings != std::vector<std::string>{"chunked"}) {
    return UnknownCoding("Transfer-Encoding", codings);
  }
  if (method == "GET" || method == "OPTIONS") return false;

  if (has("Content-Range")) {
    return Refuse(ProblemKind::kInvalid, "invalid_request",
                  "Content-Range is not supported. Send the whole body, or add to a file with PUT "
                  "/sessions/{id}/files/{path}?append=true.");
  }
  for (const std::string_view condition : {"If-Match", "If-None-Match", "If-Unmodified-Since"}) {
    if (!has(condition)) continue;
    return Refuse(
        ProblemKind::kInvalid, "invalid_request",
        absl::StrCat(condition, " is not supported, so nothing was changed. Leave it out."));
  }
  if (const auto codings = CodingsOf(headers, "content-transfer-encoding"); !codings.empty()) {
    return UnknownCoding("Content-Transfer-Encoding", codings);
  }
  const std::vector<std::string> codings = CodingsOf(headers, "content-encoding");
  if (codings.empty()) return false;
  const std::string all = absl::StrJoin(codings, ",");
  if (all == "gzip" || all == "x-gzip" || all == "deflate") return true;
  return UnknownCoding("Content-Encoding", codings);
}

}  // namespace tollbox::gateway::http
