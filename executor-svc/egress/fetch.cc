#include "executor-svc/egress/fetch.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <curl/curl.h>

#include <algorithm>
#include <memory>

#include "libs/text/text.h"

namespace tollbox::executor::egress {
namespace {

using operations::WebUrl;
using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;
using List = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

constexpr int kRedirects[] = {301, 302, 303, 307, 308};

// What libcurl's callbacks share.
struct Transfer {
  const FetchRules& rules;
  const Patience& patience;
  UniqueFd connection;
  bool connection_lent = false;
  Fetched fetched;
};

Transfer& TransferAt(void* context) { return *static_cast<Transfer*>(context); }

// libcurl is lent the guard's connection, once, and so can make none of its own.
curl_socket_t LendSocket(void* context, curlsocktype, curl_sockaddr*) {
  Transfer& transfer = TransferAt(context);
  return std::exchange(transfer.connection_lent, true) ? CURL_SOCKET_BAD
                                                       : transfer.connection.get();
}
int SayConnected(void*, curl_socket_t, curlsocktype) { return CURL_SOCKOPT_ALREADY_CONNECTED; }
int LeaveOpen(void*, curl_socket_t) { return 0; }

int StopIfCancelled(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return TransferAt(context).patience.cancelled.stop_requested() ? 1 : 0;
}

size_t Receive(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = TransferAt(context);
  const size_t room = transfer.rules.max_body_bytes - transfer.fetched.body.size();
  transfer.fetched.body.append(data, std::min(size, room));
  transfer.fetched.truncated = size > room;
  return size > room ? CURL_WRITEFUNC_ERROR : size;
}

List HeaderLines(const Headers& headers) {
  List lines(nullptr, curl_slist_free_all);
  for (const auto& [name, value] : headers) {
    // To libcurl, "name:" means to leave the header out, and "name;" to send it empty.
    const std::string line = absl::StrCat(name, value.empty() ? ";" : ": ", value);
    lines.reset(curl_slist_append(lines.release(), line.c_str()));
  }
  return lines;
}

void Configure(CURL* curl, Transfer& transfer) {
  const int64_t left_ms = absl::ToInt64Milliseconds(transfer.patience.deadline - absl::Now());
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, std::max<long>(left_ms, 1));
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "Tollbox");
  curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
  if (!transfer.rules.ca_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, transfer.rules.ca_file.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, LendSocket);
  curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, SayConnected);
  curl_easy_setopt(curl, CURLOPT_CLOSESOCKETFUNCTION, LeaveOpen);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, StopIfCancelled);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
}

absl::Status Explain(CURLcode code, std::string_view host) {
  if (code == CURLE_ABORTED_BY_CALLBACK) return absl::CancelledError("The job was cancelled.");
  if (code == CURLE_SSL_CACERT_BADFILE) return absl::InternalError("The CA file cannot be read.");
  if (code == CURLE_OPERATION_TIMEDOUT) {
    return absl::DeadlineExceededError(absl::StrCat(text::Quote(host), " did not answer in time."));
  }
  return absl::UnavailableError(absl::StrCat("The request to ", text::Quote(host),
                                             " failed: ", curl_easy_strerror(code), "."));
}

// libcurl itself refuses a reply with over 300 KiB of them.
Headers ReadHeaders(CURL* curl) {
  Headers headers;
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;) {
    std::string& value = headers[text::ToValidUtf8(absl::AsciiStrToLower(header->name))];
    absl::StrAppend(&value, value.empty() ? "" : ", ",
                    text::ToValidUtf8(absl::StripAsciiWhitespace(header->value)));
  }
  return headers;
}

absl::StatusOr<Fetched> FetchOnce(const FetchRules& rules, const WebUrl& url,
                                  const Headers& headers, const Patience& patience) {
  Transfer transfer{.rules = rules, .patience = patience, .fetched = {.url = url.text}};
  ABSL_ASSIGN_OR_RETURN(const Destination destination, Destination::Parse(url.host, url.port));
  ABSL_ASSIGN_OR_RETURN(transfer.connection,
                        Connect(rules.guard, destination, patience, rules.resolve));

  const List lines = HeaderLines(headers);
  // Any address will do, since it is never dialled. It keeps libcurl from resolving the name.
  const List unused_address(curl_slist_append(nullptr, "::127.0.0.1:"), curl_slist_free_all);
  const Handle curl(curl_easy_init(), curl_easy_cleanup);
  if (curl == nullptr || unused_address == nullptr) return absl::InternalError("libcurl failed.");
  Configure(curl.get(), transfer);
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.text.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_CONNECT_TO, unused_address.get());
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, lines.get());

  const CURLcode code = curl_easy_perform(curl.get());
  if (code != CURLE_OK && !transfer.fetched.truncated) return Explain(code, url.host);
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  transfer.fetched.status = static_cast<int>(status);
  transfer.fetched.headers = ReadHeaders(curl.get());
  return std::move(transfer.fetched);
}

}  // namespace

absl::StatusOr<Fetched> Fetch(const FetchRules& rules, WebUrl url, Headers headers,
                              const Patience& patience) {
  for (int redirects = 0; redirects <= rules.max_redirects; ++redirects) {
    ABSL_ASSIGN_OR_RETURN(Fetched fetched, FetchOnce(rules, url, headers, patience));
    const auto location = fetched.headers.find("location");
    if (!std::ranges::contains(kRedirects, fetched.status) || location == fetched.headers.end()) {
      return fetched;
    }
    absl::StatusOr<WebUrl> next = url.Follow(location->second);
    if (!next.ok()) {
      return absl::UnavailableError(absl::StrCat("A redirect's URL ", next.status().message()));
    }
    if (!next->SameOrigin(url)) headers.clear();
    url = *std::move(next);
  }
  return absl::UnavailableError(
      absl::StrCat("There were over ", rules.max_redirects, " redirects."));
}

}  // namespace tollbox::executor::egress
