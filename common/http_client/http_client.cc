#include "common/http_client/http_client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <curl/curl.h>

#include <memory>

#include "common/files/certificates.h"

namespace tollbox::http_client {
namespace {

struct Download {
  std::string body;
  size_t max_bytes;
};

size_t Receive(char* data, size_t /*one*/, size_t size, void* context) {
  auto& download = *static_cast<Download*>(context);
  if (download.body.size() + size > download.max_bytes) return CURL_WRITEFUNC_ERROR;
  download.body.append(data, size);
  return size;
}

CURL* ThreadHandle() {
  thread_local const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                                curl_easy_cleanup);
  curl_easy_reset(handle.get());
  return handle.get();
}

}  // namespace

std::string_view Response::Header(std::string_view name) const {
  for (const auto& [header, value] : headers) {
    if (header == name) return value;
  }
  return {};
}

absl::StatusOr<Response> Send(const Request& request) {
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
  for (const auto& [name, value] : request.headers) {
    const std::string line = absl::StrCat(name, ": ", value);
    if (line.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
      return absl::InvalidArgumentError("a header holds a line break");
    }
    curl_slist_append(headers.get(), line.c_str());
  }

  CURL* curl = ThreadHandle();
  Download download{.max_bytes = request.max_response_bytes};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, long{absl::ToInt64Milliseconds(request.timeout)});
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &download);
  if (const std::string& authorities = files::TrustedCertificates(); !authorities.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, authorities.c_str());
  }
  // A proxy in the environment cannot reach our loopback, and must not see its keys.
  if (request.url.starts_with("http://127.") || request.url.starts_with("http://localhost:")) {
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  }
  if (request.method != "GET") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body.size()));
  }

  switch (const CURLcode code = curl_easy_perform(curl)) {
    case CURLE_OK:
      break;
    case CURLE_OPERATION_TIMEDOUT:
      return absl::DeadlineExceededError("no reply in time");
    case CURLE_WRITE_ERROR:
      return absl::ResourceExhaustedError("the reply is too large");
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
      return absl::InvalidArgumentError("the URL must be a well-formed http:// or https:// one");
    default:
      return absl::UnavailableError(curl_easy_strerror(code));
  }

  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  Response response{.status = static_cast<int>(status), .body = std::move(download.body)};
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;) {
    response.headers.emplace_back(absl::AsciiStrToLower(header->name), header->value);
  }
  return response;
}

}  // namespace tollbox::http_client
