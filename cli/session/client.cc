#include "cli/session/client.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "libs/crypto/crypto.h"

namespace tollbox::cli {

SessionClient::SessionClient(Buyer& buyer, Console& console, KeptSession session,
                             std::string_view collection)
    : buyer_(buyer),
      console_(console),
      session_(std::move(session)),
      route_(absl::StrCat(collection, session_.id)) {}

Request SessionClient::To(std::string method, std::string_view path,
                          const json::Value& body) const {
  Request request = {.method = std::move(method),
                     .route = absl::StrCat(route_, path),
                     .body = body.IsNull() ? "" : json::Write(body)};
  if (!session_.token.empty()) request.headers.emplace_back("X-Session-Token", session_.token);
  return request;
}

Request SessionClient::Saving(std::string_view path, const json::Value& body) const {
  Request request = To("POST", path, body);
  request.run_time = absl::Minutes(30);
  return request;
}

Request SessionClient::Extension(absl::Duration time) const {
  return To("POST", "/extend", json::Object{{"ttlSeconds", absl::ToInt64Seconds(time)}});
}

absl::StatusOr<Reply> SessionClient::Send(const Request& request) {
  return SendFree(request, patience());
}

absl::StatusOr<Reply> SessionClient::SendOnce(const Request& request) {
  return SendFree(request, absl::ZeroDuration());
}

absl::StatusOr<json::Value> SessionClient::Call(const Request& request) {
  // What a source has given, or a sink has taken, cannot be sent again.
  const bool streams = request.source || request.sink;
  ABSL_ASSIGN_OR_RETURN(const Reply reply, streams ? SendOnce(request) : Send(request));
  if (!reply.ok()) return Refusal(reply);
  return reply.json;
}

absl::StatusOr<Reply> SessionClient::Order(const Request& request) {
  return Accepted(buyer_.Send(request, console_));
}

absl::StatusOr<Reply> SessionClient::OrderStep(Request request) {
  request.idempotency_key = crypto::RandomUuid();
  return Accepted(buyer_.gateway().Send(request));
}

absl::Status SessionClient::Conclude(const Reply& reply) {
  return buyer_.Conclude(reply, console_);
}

absl::StatusOr<json::Value> SessionClient::Buy(const Request& request) {
  ABSL_ASSIGN_OR_RETURN(const Reply reply, OrderStep(request));
  ABSL_RETURN_IF_ERROR(Conclude(reply));
  return reply.json;
}

absl::Status SessionClient::Refusal(const Reply& reply) const {
  const std::string_view code = reply.json["code"].Text();
  const auto cure = [&](std::string_view verb) {
    return absl::StrCat("`tollbox session ", verb, " ", session_.name, "`");
  };
  std::string problem = absl::StrCat(reply.status, " ", code, ": ", session_.name);
  if (code == "session_paused") {
    absl::StrAppend(&problem, " is paused; ", cure("resume"), " goes on with it");
  } else if (code == "session_rolled_back") {
    const std::string* saved = reply.json["savedAt"].AsString();
    absl::StrAppend(&problem, " crashed (", reply.json["cause"].Text(), "), and goes back to ",
                    saved != nullptr ? "its save of " + *saved : "how it started", "; ",
                    cure("resume"), " accepts that");
  } else if (code == "no_time_left") {
    absl::StrAppend(&problem, " has too little time left; ", cure("extend"), " buys more");
  } else if (code == "too_many_sessions") {
    problem = reply.Problem() +
              " `tollbox session status` shows yours, and `tollbox session stop NAME` ends one.";
  } else if (reply.status == 410 && code.starts_with("session_")) {
    absl::StrAppend(&problem, " has ended; `tollbox session start` starts another");
  } else {
    problem = reply.Problem();
  }
  return absl::AbortedError(problem);
}

absl::StatusOr<Reply> SessionClient::SendFree(const Request& request, absl::Duration patience) {
  Gateway gateway = buyer_.gateway();
  gateway.wallet.reset();
  gateway.patience = patience;
  ABSL_ASSIGN_OR_RETURN(Reply reply, gateway.Send(request));
  NoteResumption(reply);
  return reply;
}

absl::StatusOr<Reply> SessionClient::Accepted(absl::StatusOr<Reply> reply) {
  if (!reply.ok()) return reply;
  // The buyer knows why it did not pay.
  if (reply->status == 402) return Conclude(*reply);
  if (!reply->ok()) return Refusal(*reply);
  NoteResumption(*reply);
  return reply;
}

void SessionClient::NoteResumption(const Reply& reply) {
  const json::Value& resumed = reply.json["resumed"];
  if (resumed.IsNull() || noted_resumption_.exchange(true)) return;
  console_.Note(absl::StrCat("The server had paused ", session_.name, ". It is back with ",
                             resumed["processesKept"].AsBool() == true
                                 ? "its files and its processes."
                                 : "its files, but its processes and /tmp are gone."));
}

bool HasEnded(const Reply& reply) {
  // A 404 with no code is some proxy's, and no reason to forget a token.
  if (!reply.ok()) {
    return (reply.status == 404 || reply.status == 410) && !reply.json["code"].IsNull();
  }
  const std::string_view state = reply.json["state"].Text();
  return state == "expired" || state == "stopped" || state == "killed" || state == "lost";
}

std::string TimeLeftOf(const json::Value& session) {
  return absl::FormatDuration(absl::Seconds(session["secondsLeft"].AsInteger().value_or(0)));
}

std::string DescribeResumption(std::string_view name, const json::Value& session) {
  return absl::StrCat("Resumed ", name, " with ", TimeLeftOf(session), " left.",
                      session["processesKept"].AsBool() == false
                          ? " Its files were kept, but not its processes or /tmp."
                          : "");
}

std::string FormatSize(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  double amount = static_cast<double>(bytes) / 1024;
  std::string_view units = "KMGT";
  while (amount >= 1024 && units.size() > 1) {
    amount /= 1024;
    units.remove_prefix(1);
  }
  return absl::StrFormat("%.1f %ciB", amount, units.front());
}

}  // namespace tollbox::cli
