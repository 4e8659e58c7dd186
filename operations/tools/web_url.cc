#include "operations/tools/web_url.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <unicode/uidna.h>

#include <algorithm>
#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>

namespace tollbox::operations {
namespace {

namespace urls = boost::urls;

constexpr size_t kMaxUrlBytes = 8192;

absl::Status Must(const auto&... wanted) {
  return absl::InvalidArgumentError(absl::StrCat("must ", wanted..., "."));
}

bool StartsWithEscape(std::string_view text) {
  return text.size() >= 3 && absl::ascii_isxdigit(text[1]) && absl::ascii_isxdigit(text[2]);
}

// Escapes what people leave bare and RFC 3986 does not take.
std::string Escape(std::string_view text) {
  const size_t slashes = text.find("//");
  const bool has_host = slashes != std::string_view::npos && slashes == text.find_first_of("/?");
  const size_t host_end = has_host ? text.find_first_of("/?", slashes + 2) : 0;
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (!absl::ascii_isgraph(c) || std::string_view("\"<>\\^`{|}").contains(c) ||
        ((c == '[' || c == ']') && i >= host_end) ||
        (c == '%' && !StartsWithEscape(text.substr(i)))) {
      absl::StrAppendFormat(&escaped, "%%%02X", static_cast<uint8_t>(c));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

absl::StatusOr<urls::url> ParseReference(std::string_view text) {
  text = absl::StripAsciiWhitespace(text.substr(0, text.find('#')));
  if (text.size() > kMaxUrlBytes) return Must("be at most ", kMaxUrlBytes, " bytes long");
  if (std::ranges::any_of(text, absl::ascii_iscntrl)) return Must("hold no control character");
  const std::string escaped = Escape(text);
  const auto reference = urls::parse_uri_reference(escaped);
  if (!reference) return Must("be a URL, such as https://example.com/path");
  return urls::url(*reference);
}

absl::StatusOr<std::string> AsciiName(std::string name) {
  if (!std::ranges::all_of(name, absl::ascii_isascii)) {
    UErrorCode error = U_ZERO_ERROR;
    const icu::LocalUIDNAPointer idna(uidna_openUTS46(
        UIDNA_NONTRANSITIONAL_TO_ASCII | UIDNA_CHECK_BIDI | UIDNA_CHECK_CONTEXTJ, &error));
    UIDNAInfo info = UIDNA_INFO_INITIALIZER;
    char ascii[256];
    const int32_t size =
        uidna_nameToASCII_UTF8(idna.getAlias(), name.data(), static_cast<int32_t>(name.size()),
                               ascii, sizeof(ascii), &info, &error);
    name.assign(ascii, U_SUCCESS(error) && info.errors == 0 ? size : 0);
  }
  const auto fits = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-._").contains(c);
  };
  if (name.ends_with('.')) name.pop_back();
  if (name.empty() || name.ends_with('.') || !std::ranges::all_of(name, fits))
    return Must("have a valid host");
  return absl::AsciiStrToLower(name);
}

// Boost would also unescape "%3A" and "%40", which some servers tell from ":" and "@".
std::string UnescapeUnreserved(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    std::string byte;
    const bool needless = text.front() == '%' && absl::HexStringToBytes(text.substr(1, 2), &byte) &&
                          (absl::ascii_isalnum(byte[0]) || std::string_view("-._~").contains(byte));
    plain += needless ? byte[0] : text.front();
    text.remove_prefix(needless ? 3 : 1);
  }
  return plain;
}

std::string PlainPath(std::string_view written) {
  const std::string path = UnescapeUnreserved(absl::StripPrefix(written, "/"));
  std::vector<std::string_view> kept;
  bool ends_in_dots = false;
  for (const std::string_view segment : absl::StrSplit(path, '/')) {
    ends_in_dots = segment == "." || segment == "..";
    if (!ends_in_dots) kept.push_back(segment);
    if (segment == ".." && !kept.empty()) kept.pop_back();
  }
  if (ends_in_dots) kept.emplace_back("");
  return "/" + absl::StrJoin(kept, "/");
}

absl::StatusOr<WebUrl> FromAbsolute(const urls::url& url) {
  WebUrl web{.secure = url.scheme_id() == urls::scheme::https};
  if ((!web.secure && url.scheme_id() != urls::scheme::http) || !url.has_authority()) {
    return Must("start with http:// or https://");
  }
  if (url.has_userinfo()) {
    return Must("hold no user name or password; send an Authorization header");
  }
  if (url.host_type() == urls::host_type::ipv6) {
    web.host = absl::AsciiStrToLower(url.host_address());
  } else {
    ABSL_ASSIGN_OR_RETURN(web.host, AsciiName(url.host()));
  }
  const uint16_t usual_port = web.secure ? 443 : 80;
  web.port = url.port().empty() ? usual_port : url.port_number();
  if (web.port == 0) return Must("have a port from 1 to 65535");
  const std::string host = web.host.contains(':') ? "[" + web.host + "]" : web.host;
  web.text = absl::StrCat(web.secure ? "https://" : "http://", host,
                          web.port == usual_port ? "" : absl::StrCat(":", web.port),
                          PlainPath(url.encoded_path()), url.has_query() ? "?" : "",
                          std::string_view(url.encoded_query()));
  return web;
}

}  // namespace

absl::StatusOr<WebUrl> WebUrl::Parse(std::string_view text) {
  ABSL_ASSIGN_OR_RETURN(const urls::url url, ParseReference(text));
  return FromAbsolute(url);
}

absl::StatusOr<WebUrl> WebUrl::Follow(std::string_view location) const {
  ABSL_ASSIGN_OR_RETURN(const urls::url reference, ParseReference(location));
  const auto base = urls::parse_uri(text);
  urls::url next;
  if (!base || !urls::resolve(*base, reference, next)) return Must("be a URL");
  return FromAbsolute(next);
}

bool WebUrl::SameOrigin(const WebUrl& other) const {
  return secure == other.secure && host == other.host && port == other.port;
}

}  // namespace tollbox::operations
