#include "executor-svc/tools/http_get.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <re2/re2.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>

#include "libs/text/text.h"

namespace tollbox::executor::tools {
namespace {

using operations::WebUrl;

std::optional<std::string> Decode(std::string_view bytes, std::string charset) {
  // Servers that say either of these mean this, and browsers read them so.
  if (charset == "iso-8859-1" || charset == "us-ascii") charset = "windows-1252";
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(ucnv_open(charset.c_str(), &error));
  const icu::UnicodeString wide(bytes.data(), static_cast<int32_t>(bytes.size()),
                                converter.getAlias(), error);
  if (U_FAILURE(error)) return std::nullopt;
  std::string text;
  return wide.toUTF8String(text);
}

// JSON writes each of these in six bytes.
bool LooksBinary(std::string_view text) {
  const auto is_odd = [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); };
  return std::ranges::count_if(text, is_odd) * 10 > std::ssize(text);
}

// Nothing, if the body is not text.
std::optional<std::string> BodyText(const egress::Fetched& fetched) {
  static const LazyRE2 kCharset = {R"(charset="?([\w-]{1,40}))"};
  static const LazyRE2 kTextual = {R"(^text/|charset=|[/+](json|xml|javascript)\b)"};
  const auto header = fetched.headers.find("content-type");
  const std::string type =
      absl::AsciiStrToLower(header == fetched.headers.end() ? "" : header->second);

  std::optional<std::string> decoded;
  if (std::string charset; RE2::PartialMatch(type, *kCharset, &charset) && charset != "utf-8") {
    decoded = Decode(fetched.body, charset);
  }
  const std::string_view bytes =
      fetched.truncated ? text::DropCutCharacter(fetched.body) : fetched.body;
  if (!decoded && (text::IsValidUtf8(bytes) || RE2::PartialMatch(type, *kTextual))) {
    decoded = text::ToValidUtf8(absl::StripPrefix(bytes, "\xEF\xBB\xBF"));
  }
  return decoded && LooksBinary(*decoded) ? std::nullopt : decoded;
}

json::Value Describe(const egress::Fetched& fetched) {
  const std::optional<std::string> text = BodyText(fetched);
  return json::Object{{"status", fetched.status},
                      {"headers", json::Object(fetched.headers.begin(), fetched.headers.end())},
                      {"body", text ? *text : absl::Base64Escape(fetched.body)},
                      {"bodyEncoding", text ? "text" : "base64"},
                      {"truncated", fetched.truncated},
                      {"url", fetched.url}};
}

}  // namespace

absl::Status CheckHttpGet(const json::Value& arguments, const egress::Guard& guard) {
  ABSL_ASSIGN_OR_RETURN(const WebUrl url, WebUrl::Parse(arguments["url"].Text()));
  const auto destination = egress::Destination::Parse(url.host, url.port);
  const absl::Status verdict = destination.ok() ? guard.Check(*destination) : destination.status();
  return verdict.ok() ? verdict : Fail("url cannot be fetched: ", verdict.message());
}

Output HttpGet(const json::Value& arguments, const egress::FetchRules& rules,
               const egress::Patience& patience) {
  ABSL_ASSIGN_OR_RETURN(WebUrl url, WebUrl::Parse(arguments["url"].Text()));
  egress::Headers headers;
  if (const json::Object* given = arguments["headers"].AsObject()) {
    for (const auto& [name, value] : *given) headers.emplace(name, value.Text());
  }
  const auto fetched = egress::Fetch(rules, std::move(url), std::move(headers), patience);
  if (fetched.ok()) return Describe(*fetched);
  const absl::Status& failure = fetched.status();
  return absl::IsInternal(failure) || absl::IsCancelled(failure) ? failure
                                                                 : Fail(failure.message());
}

}  // namespace tollbox::executor::tools
