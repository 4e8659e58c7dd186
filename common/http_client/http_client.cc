#include "common/http_client/http_client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <curl/curl.h>

#include <memory>

#include "common/files/certificates.h"

namespace tollbox::http_client {
namespace {

// What curl's callbacks share during one Send.
struct Exchange {
  const Request& request;
  CURL* curl;
  Response response;
  // Why a callback ended it.
  absl::Status failure;
  curl_off_t moved = 0;
  absl::Time last_moved = absl::Now();
};

void ReadHead(Exchange& exchange) {
  if (exchange.response.status != 0) return;
  long status = 0;
  curl_easy_getinfo(exchange.curl, CURLINFO_RESPONSE_CODE, &status);
  exchange.response.status = static_cast<int>(status);
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(exchange.curl, CURLH_HEADER, -1, header)) != nullptr;) {
    exchange.response.headers.emplace_back(absl::AsciiStrToLower(header->name), header->value);
  }
}

size_t Receive(char* data, size_t /*one*/, size_t size, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  Response& response = exchange.response;
  ReadHead(exchange);
  if (exchange.request.sink && response.status / 100 == 2) {
    exchange.failure = exchange.request.sink(response, {data, size});
  } else if (response.body.size() + size > exchange.request.max_response_bytes) {
    exchange.failure = absl::ResourceExhaustedError("the reply is too large");
  } else {
    response.body.append(data, size);
  }
  return exchange.failure.ok() ? size : CURL_WRITEFUNC_ERROR;
}

size_t Supply(char* buffer, size_t /*one*/, size_t size, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  const absl::StatusOr<size_t> count = exchange.request.source->read({buffer, size});
  if (count.ok()) return *count;
  exchange.failure = count.status();
  return CURL_READFUNC_ABORT;
}

int Supervise(void* context, curl_off_t /*to_receive*/, curl_off_t received, curl_off_t /*to_send*/,
              curl_off_t sent) {
  auto& exchange = *static_cast<Exchange*>(context);
  const absl::Time now = absl::Now();
  if (std::exchange(exchange.moved, received + sent) != received + sent) exchange.last_moved = now;
  if (exchange.request.cancelled && exchange.request.cancelled()) {
    exchange.failure = absl::CancelledError("cancelled");
  } else if (now - exchange.last_moved > exchange.request.idle_timeout) {
    exchange.failure = absl::DeadlineExceededError("the connection has stalled");
  }
  return exchange.failure.ok() ? 0 : 1;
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
  Exchange exchange{.request = request, .curl = curl};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  if (request.timeout != absl::InfiniteDuration()) {
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, long{absl::ToInt64Milliseconds(request.timeout)});
  }
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  if (request.cancelled || request.idle_timeout != absl::InfiniteDuration()) {
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Supervise);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &exchange);
  }
  if (const std::optional<AwsCredentials>& aws = request.aws) {
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, absl::StrCat("aws:amz:", aws->region, ":s3").c_str());
    curl_easy_setopt(curl, CURLOPT_USERPWD,
                     absl::StrCat(aws->access_key, ":", aws->secret_key).c_str());
  }
  if (const std::string& authorities = files::TrustedCertificates(); !authorities.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, authorities.c_str());
  }
  // A proxy in the environment cannot reach our loopback, and must not see its keys.
  if (request.url.starts_with("http://127.") || request.url.starts_with("http://localhost:")) {
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
  }
  if (const std::optional<Source>& source = request.source) {
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, Supply);
    curl_easy_setopt(curl, CURLOPT_READDATA, &exchange);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
                     source->bytes ? static_cast<curl_off_t>(*source->bytes) : curl_off_t{-1});
  } else if (request.method != "GET") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body.size()));
  }

  const CURLcode code = curl_easy_perform(curl);
  if (!exchange.failure.ok()) return exchange.failure;
  switch (code) {
    case CURLE_OK:
      break;
    case CURLE_OPERATION_TIMEDOUT:
      return absl::DeadlineExceededError("no reply in time");
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
      return absl::InvalidArgumentError("the URL must be a well-formed http:// or https:// one");
    default:
      return absl::UnavailableError(curl_easy_strerror(code));
  }
  ReadHead(exchange);
  return std::move(exchange.response);
}

}  // namespace tollbox::http_client
