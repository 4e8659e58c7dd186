#include "gateway/store/bucket_store.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>

namespace tollbox::gateway {
namespace {

constexpr int kBucketTries = 3;
constexpr absl::Duration kBucketBackoff = absl::Milliseconds(100);
constexpr absl::Duration kProbeTimeout = absl::Seconds(5);
constexpr absl::Duration kProbeLifetime = absl::Seconds(1);
// It has no slash, so it is no holder's.
constexpr std::string_view kProbeName = "probe";

// Signature Version 4 allows only this one spelling.
std::string Escaped(std::string_view text, std::string_view also_kept = "") {
  std::string escaped;
  for (const char c : text) {
    const bool kept =
        absl::ascii_isalnum(c) || std::string_view("-._~").contains(c) || also_kept.contains(c);
    escaped += kept ? std::string(1, c) : absl::StrFormat("%%%02X", static_cast<uint8_t>(c));
  }
  return escaped;
}

// The text of each element called `tag`. Those that we read have no attributes and no children.
std::vector<std::string> ElementsOf(std::string_view xml, std::string_view tag) {
  const std::string opening = absl::StrCat("<", tag, ">");
  std::vector<std::string> texts;
  for (size_t at = 0; (at = xml.find(opening)) != std::string_view::npos;) {
    xml.remove_prefix(at + opening.size());
    texts.push_back(absl::StrReplaceAll(
        xml.substr(0, xml.find('<')),
        {{"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&apos;", "'"}, {"&amp;", "&"}}));
  }
  return texts;
}

std::string ElementOf(std::string_view xml, std::string_view tag) {
  const std::vector<std::string> texts = ElementsOf(xml, tag);
  return texts.empty() ? "" : texts.front();
}

bool MayPass(const absl::StatusOr<http_client::Response>& response) {
  return !response.ok() || response->status >= 500 || response->status == 429;
}

// Only the error's code is quoted, since the rest may echo the access key.
absl::Status BucketError(const absl::StatusOr<http_client::Response>& response) {
  if (!response.ok()) {
    return absl::UnavailableError(
        absl::StrCat("the bucket did not answer: ", response.status().message()));
  }
  const std::string code = ElementOf(response->body, "Code").substr(0, 64);
  if (code == "NoSuchKey") return absl::NotFoundError("the bucket has no such object");
  return absl::UnavailableError(absl::StrCat("the bucket answered ", response->status, " ", code));
}

}  // namespace

absl::Status BucketStore::Put(const std::string& name, std::string_view bytes) {
  return Send("PUT", Escaped(name, "/"), bytes).status();
}

absl::StatusOr<std::string> BucketStore::Get(const std::string& name) {
  return Send("GET", Escaped(name, "/"));
}

absl::StatusOr<std::vector<std::string>> BucketStore::List(const std::string& holder) {
  std::vector<std::string> names;
  std::string token;
  do {
    const std::string page = token.empty() ? "" : "continuation-token=" + Escaped(token) + "&";
    ABSL_ASSIGN_OR_RETURN(
        const std::string xml,
        Send("GET", absl::StrCat("?", page, "list-type=2&prefix=", Escaped(holder + "/"))));
    if (!xml.contains("<ListBucketResult")) {
      return absl::UnavailableError("gateway.store.url does not lead to a bucket");
    }
    for (std::string& name : ElementsOf(xml, "Key")) {
      // Some servers list a holder's empty folder.
      if (!name.ends_with('/')) names.push_back(std::move(name));
    }
    token = ElementOf(xml, "IsTruncated") == "true" ? ElementOf(xml, "NextContinuationToken") : "";
  } while (!token.empty());
  return names;
}

absl::Status BucketStore::Delete(const std::string& name) {
  const absl::Status deleted = Send("DELETE", Escaped(name, "/")).status();
  return absl::IsNotFound(deleted) ? absl::OkStatus() : deleted;
}

absl::Status BucketStore::Probe() {
  if (const absl::MutexLock lock(mutex_); absl::Now() < last_good_probe_ + kProbeLifetime) {
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(Send("PUT", kProbeName, "probe", kProbeTimeout).status());
  // Another probe may have deleted it first.
  const absl::Status deleted = Send("DELETE", kProbeName, "", kProbeTimeout).status();
  if (!absl::IsNotFound(deleted)) ABSL_RETURN_IF_ERROR(deleted);
  const absl::MutexLock lock(mutex_);
  last_good_probe_ = absl::Now();
  return absl::OkStatus();
}

absl::StatusOr<std::string> BucketStore::Send(std::string_view method, std::string_view target,
                                              std::string_view body, absl::Duration timeout) const {
  http_client::Request request{.method = std::string(method),
                               .url = absl::StrCat(url_, "/", target),
                               .body = std::string(body),
                               .timeout = timeout,
                               .aws = credentials_,
                               .idle_timeout = absl::Seconds(10)};
  // Or libcurl would call the body a form.
  if (method != "GET") request.headers = {{"Content-Type", "application/octet-stream"}};
  const absl::Time deadline = absl::Now() + timeout;
  for (int tries = 1;; ++tries) {
    absl::StatusOr<http_client::Response> response = http_client::Send(request);
    if (response.ok() && response->status / 100 == 2) return std::move(response->body);
    const absl::Duration pause = tries * kBucketBackoff;
    request.timeout = deadline - absl::Now() - pause;
    if (!MayPass(response) || tries == kBucketTries || request.timeout < absl::Seconds(1)) {
      return BucketError(response);
    }
    absl::SleepFor(pause);
  }
}

}  // namespace tollbox::gateway
