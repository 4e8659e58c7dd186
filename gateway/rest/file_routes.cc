#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "gateway/http/body.h"
#include "gateway/rest/form_file.h"
#include "gateway/rest/routes.h"
#include "gateway/rest/session_exchange.h"
#include "gateway/rest/warnings.h"
#include "gateway/sessions/views.h"
#include "libs/json/json.h"

namespace tollbox::gateway::rest {
namespace {

// More than any session's disk, which is the real limit.
constexpr size_t kAnyFileBytes = size_t{1} << 41;

// A percent sign that starts no escape stands for itself.
std::string Unescape(std::string_view escaped) {
  std::string plain, byte;
  while (!escaped.empty()) {
    const bool is_escape = escaped.size() >= 3 && escaped[0] == '%' &&
                           absl::HexStringToBytes(escaped.substr(1, 2), &byte);
    plain += is_escape ? byte[0] : escaped[0];
    escaped.remove_prefix(is_escape ? 3 : 1);
  }
  return plain;
}

Responding WriteFile(Sessions& sessions, SessionAccess access, http::Request received) {
  Upload upload{.path = Unescape(received.parameter),
                .mode = std::string(Option(received, "mode").value_or(""))};
  if (received.body_bytes < kAnyFileBytes) upload.bytes = received.body_bytes;
  if (!absl::SimpleAtob(Option(received, "append").value_or("false"), &upload.append)) {
    co_return Refuse(ProblemKind::kInvalid, "invalid_request", "append must be true or false.");
  }
  std::optional<FormFile> form;
  if (http::IsForm(received.origin.headers)) {
    CO_RETURN_IF_REFUSED(co_await form.emplace(received).Open(upload));
  } else if (absl::StartsWithIgnoreCase(FindHeader(received.origin.headers, "content-type"),
                                        "multipart/")) {
    co_return http::UnsupportedBody(
        "The only multipart Content-Type that is supported is multipart/form-data. To store the "
        "body as it is, send it as application/octet-stream.");
  } else {
    upload.content = std::move(received.body);
    upload.rest = std::move(received.rest_of_body);
  }
  Answer<http::Response> response =
      co_await Show(sessions.WriteFile(std::move(access), std::move(upload)));
  if (response && form) AddWarnings(form->warnings(), *response);
  co_return response;
}

Responding RemoveFile(Sessions& sessions, SessionAccess access, const http::Request& received) {
  return Show(sessions.RemoveFile(std::move(access), Unescape(received.parameter)));
}

Responding ReadFile(Sessions& sessions, bool has_path, SessionAccess access,
                    http::Request received) {
  Answer<int64_t> offset = Count(received, "offset"), length = Count(received, "length");
  for (Answer<int64_t>* count : {&offset, &length}) CO_RETURN_IF_REFUSED(*count);
  sandbox::v1::ReadFileRequest request;
  if (has_path) request.set_path(Unescape(received.parameter));
  request.set_offset(*offset);
  request.set_length(*length);
  auto opened = co_await sessions.OpenFile(std::move(access), request);
  CO_RETURN_IF_REFUSED(opened);
  const Download& download = **opened;
  if (download.found().entry().type() == sandbox::v1::ENTRY_TYPE_FOLDER) {
    co_return http::JsonResponse(
        NoteResume(download.session(), ViewOf(download.path(), download.found())));
  }
  http::Response response = BytesResponse("application/octet-stream", download.bytes(),
                                          std::bind_front(&Download::Next, *opened));
  if (const json::Value resumed = FactsOf(download.session()).resumed; !resumed.IsNull()) {
    response.headers.emplace_back("Tollbox-Resumed", json::Write(resumed));
  }
  co_return response;
}

Responding ReadSnapshot(Sessions& sessions, SessionAccess access, http::Request received) {
  Answer<Sessions::Archive> archive =
      co_await sessions.OpenSnapshot(std::move(access), received.parameter);
  CO_RETURN_IF_REFUSED(archive);
  co_return BytesResponse("application/x-tar", archive->bytes, std::move(archive->next));
}

}  // namespace

void AddFileRoutes(http::Router& router, const Pipeline& pipeline, Sessions& sessions) {
  const auto bound = [&](Inputs inputs, auto handler, auto... more) {
    return InSession(pipeline, std::bind_front(handler, std::ref(sessions), more...),
                     std::move(inputs));
  };
  const Inputs reading = {.query = {"offset", "length"}};
  const Inputs writing = {.query = {"append", "mode"}, .body = nullptr};
  router.Add({"GET", "/sessions/{id}/files", 0, bound(reading, ReadFile, false)});
  router.Add({"GET", "/sessions/{id}/files/{path}", 0, bound(reading, ReadFile, true)});
  router.Add({"PUT", "/sessions/{id}/files/{path}", kAnyFileBytes, bound(writing, WriteFile),
              /*streams_body=*/true});
  router.Add(
      {"DELETE", "/sessions/{id}/files/{path}", kIgnoredBodyBytes, bound(Inputs(), RemoveFile)});
}

void AddSnapshotRoutes(http::Router& router, const Pipeline& pipeline, Sessions& sessions) {
  const auto show = [&](Sessions::View (Sessions::*action)(SessionAccess, std::string)) {
    return ForCaller(pipeline, [&sessions, action](SessionAccess access, http::Request received) {
      return Show((sessions.*action)(std::move(access), std::move(received.parameter)));
    });
  };
  router.Add({"GET", "/snapshots", 0,
              ForCaller(pipeline, [&sessions](SessionAccess access, const http::Request&) {
                return Show(sessions.ListSnapshots(std::move(access)));
              })});
  router.Add({"GET", "/snapshots/{id}", 0, show(&Sessions::GetSnapshot)});
  router.Add({"DELETE", "/snapshots/{id}", kIgnoredBodyBytes, show(&Sessions::DeleteSnapshot)});
  router.Add({"GET", "/snapshots/{id}/archive", 0,
              ForCaller(pipeline, std::bind_front(ReadSnapshot, std::ref(sessions)))});
}

}  // namespace tollbox::gateway::rest
