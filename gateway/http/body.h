#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "gateway/request/request.h"
#include "operations/problem.h"

struct z_stream_s;

// The headers that change what a request's body means. Each is honored or refused by name, before
// any route sees the request, so a handler's body is always the content itself.
namespace tollbox::gateway::http {

// The 413, which says how to send more.
std::unexpected<Problem> BodyTooLarge(size_t limit);
// The 415.
std::unexpected<Problem> UnsupportedBody(std::string_view detail);

// Undoes `Content-Encoding: gzip` or `deflate`, a bounded piece at a time.
class Inflater {
 public:
  // Refuses to give more than `limit` bytes in all.
  explicit Inflater(size_t limit);
  Inflater(const Inflater&) = delete;
  ~Inflater();

  bool NeedsInput() const;
  // REQUIRES: NeedsInput().
  void Feed(std::string compressed, bool last);
  // The next piece, which may be empty.
  Answer<std::string> Next();
  // All was given, and the checksums held.
  bool IsDone() const;

 private:
  const size_t limit_;
  const std::unique_ptr<z_stream_s> stream_;
  std::string input_;
  size_t inflated_ = 0;
  bool has_last_ = false;
  // A gzip file may be several members, one after another.
  bool between_members_ = true;
};

// For a route that takes JSON. That is read whatever Content-Type says, since clients send all
// sorts, unless the body really is a form or text in another charset.
Answer<> CheckJsonBody(const Headers& headers, std::string_view body);

// Gives whether the body is compressed. Refuses a header that cannot be honored.
Answer<bool> ReadBodyHeaders(std::string_view method, const Headers& headers);

}  // namespace tollbox::gateway::http
