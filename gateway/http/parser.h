#pragma once

#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/http/parser.hpp>
#include <string>

// Beast's parser, set up for messages from strangers.
namespace tollbox::gateway::http {

inline constexpr uint32_t kMaxHeaderBytes = 32 << 10;
inline constexpr size_t kMaxUnparsedBytes = size_t{2} * kMaxHeaderBytes;

// A body that grows as it arrives. Beast's string_body allocates whatever Content-Length claims.
struct GrowingBody {
  using value_type = std::string;

  // NOLINTBEGIN(readability-identifier-naming): Beast chose the names.
  struct reader {
    reader(auto& /*header*/, std::string& into) : body(into) {}
    static void init(const auto& /*length*/, boost::system::error_code& error) { error = {}; }
    size_t put(const auto& buffers, boost::system::error_code& error) {
      for (const auto buffer : boost::beast::buffers_range_ref(buffers)) {
        body.append(static_cast<const char*>(buffer.data()), buffer.size());
      }
      error = {};
      return boost::asio::buffer_size(buffers);
    }
    static void finish(boost::system::error_code& error) { error = {}; }

    std::string& body;
  };
  // NOLINTEND(readability-identifier-naming)
};

// It stops after the head until it is made eager, and takes a body of any size until it is limited.
template <bool IsRequest>
struct MessageParser : boost::beast::http::parser<IsRequest, GrowingBody> {
  MessageParser() {
    this->header_limit(kMaxHeaderBytes);
    this->body_limit(UINT64_MAX);
  }

  // Takes what it can from the front of `bytes`. It is no error to need more.
  boost::system::error_code Take(std::string& bytes) {
    boost::system::error_code error;
    if (!bytes.empty()) bytes.erase(0, this->put(boost::asio::buffer(bytes), error));
    if (error != boost::beast::http::error::need_more) return error;
    if (bytes.size() > kMaxUnparsedBytes) return boost::beast::http::error::buffer_overflow;
    return {};
  }
};

}  // namespace tollbox::gateway::http
