#include "gateway/rest/form_file.h"

#include <absl/strings/str_cat.h>

#include "libs/text/text.h"

namespace tollbox::gateway::rest {

Task<Answer<>> FormFile::Open(Upload& upload) {
  // A policy is told the exact size of a file that ends within this.
  constexpr size_t kSmallFileBytes = 256 << 10;
  Answer<bool> found = co_await SeekFile();
  CO_RETURN_IF_REFUSED(found);
  if (!*found) {
    co_return Refuse(ProblemKind::kInvalid, "invalid_request",
                     "The form holds no file. Send one, as with curl -F file=@NAME.");
  }
  while (upload.content.size() < kSmallFileBytes) {
    Answer<std::string> piece = co_await Read();
    CO_RETURN_IF_REFUSED(piece);
    if (piece->empty()) co_return {};
    upload.content += *piece;
  }
  upload.rest = std::bind_front(&FormFile::Read, this);
  co_return {};
}

Task<Answer<bool>> FormFile::SeekFile() {
  constexpr size_t kMaxNamed = 8;
  for (;;) {
    Answer<std::optional<http::FormReader::Part>> next = co_await form_.NextPart();
    CO_RETURN_IF_REFUSED(next);
    if (!*next) co_return false;
    const http::FormReader::Part& part = **next;
    if (part.filename || part.name == "file") co_return true;
    // Ignoring these could replace a file that was meant to grow.
    if (part.name == "append" || part.name == "mode") {
      co_return Refuse(ProblemKind::kInvalid, "invalid_request",
                       absl::StrCat(part.name, " goes in the query, and not in the form."));
    }
    if (warnings_.size() == kMaxNamed) continue;
    warnings_.push_back(absl::StrCat("The form's ", text::Quote(part.name),
                                     " was ignored. Only its file is read."));
  }
}

Task<Answer<std::string>> FormFile::Read() {
  Answer<std::string> piece = co_await form_.Read();
  if (!piece || !piece->empty()) co_return piece;
  Answer<bool> another = co_await SeekFile();
  CO_RETURN_IF_REFUSED(another);
  if (!*another) co_return "";
  co_return Refuse(ProblemKind::kInvalid, "invalid_request",
                   "The form holds more than one file. Send each to its own path.");
}

}  // namespace tollbox::gateway::rest
