#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "gateway/http/message.h"

namespace tollbox::gateway::http {

// Whether the body is multipart/form-data.
bool IsForm(const Headers& headers);

// Reads a form as it arrives, and holds no more than a piece of it. For one task at a time.
//
//   FormReader form(request);
//   for (;;) {
//     Answer<std::optional<FormReader::Part>> part = co_await form.NextPart();
//     CO_RETURN_IF_REFUSED(part);
//     if (!*part) break;
//     ... co_await form.Read(), until it gives an empty piece ...
//   }
class FormReader {
 public:
  struct Part {
    std::string name;
    // As it was sent, with any folders. A part that is no file has none.
    std::optional<std::string> filename;
  };

  // Takes the request's `body` and `rest_of_body`. REQUIRES: IsForm.
  explicit FormReader(Request& request);
  ~FormReader();

  // Skips what is unread of the last part, up to 1 MiB in all. Gives nothing after the last part.
  Task<Answer<std::optional<Part>>> NextPart();
  // The part's next piece, and at its end an empty one. A form that is cut short is refused
  // instead, so a part that has ended is whole.
  Task<Answer<std::string>> Read();

 private:
  struct Parser;
  using Event = std::variant<Part, std::string>;

  // Reads on until there is an event, or the form has ended.
  Task<Answer<>> Fill();
  Answer<> Skip(size_t bytes);

  const std::unique_ptr<Parser> parser_;
  std::string start_;
  std::function<Task<Answer<std::string>>()> rest_;
  std::deque<Event> events_;
  size_t skipped_ = 0;
  bool ended_ = false;
};

}  // namespace tollbox::gateway::http
