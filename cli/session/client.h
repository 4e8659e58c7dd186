#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <string>
#include <string_view>

#include "cli/client/gateway.h"
#include "cli/connection/buyer.h"
#include "cli/framework/console.h"
#include "cli/session/token_file.h"

namespace tollbox::cli {

// What one price buys.
inline constexpr absl::Duration kSessionTimeUnit = absl::Minutes(15);

// The routes of one session, or of one snapshot, with its token. It turns a refusal into an error
// that names the command which cures it, and remarks once on a session that resumed by itself.
// Threads may share it, if only one of them buys.
class SessionClient {
 public:
  // REQUIRES: `buyer` is connected.
  SessionClient(Buyer& buyer, Console& console, KeptSession session,
                std::string_view collection = "/sessions/");

  const KeptSession& session() const { return session_; }
  Console& console() const { return console_; }
  absl::Duration patience() const { return buyer_.gateway().patience; }

  // `path` follows /sessions/{id}.
  Request To(std::string method, std::string_view path, const json::Value& body = {}) const;
  // A POST that saves or restores all of the session's files, and so may be slow.
  Request Saving(std::string_view path, const json::Value& body = {}) const;
  Request Extension(absl::Duration time) const;

  // These never pay. Any status is a Reply, and only Send retries.
  absl::StatusOr<Reply> Send(const Request& request);
  absl::StatusOr<Reply> SendOnce(const Request& request);
  // The same as Send, but a refusal is an error.
  absl::StatusOr<json::Value> Call(const Request& request);

  // Buys the job that the user asked for, to which --save and --idempotency-key apply, or a job
  // that is only a step on the way. A refusal is an error. Follow either with Conclude, which says
  // what it cost, once what it gave is shown or kept.
  absl::StatusOr<Reply> Order(const Request& request);
  absl::StatusOr<Reply> OrderStep(Request request);
  absl::Status Conclude(const Reply& reply);
  // OrderStep and Conclude.
  absl::StatusOr<json::Value> Buy(const Request& request);

  // REQUIRES: the reply is not ok.
  absl::Status Refusal(const Reply& reply) const;

 private:
  absl::StatusOr<Reply> SendFree(const Request& request, absl::Duration patience);
  // Fails if it is a refusal.
  absl::StatusOr<Reply> Accepted(absl::StatusOr<Reply> reply);
  void NoteResumption(const Reply& reply);

  Buyer& buyer_;
  Console& console_;
  const KeptSession session_;
  const std::string route_;
  std::atomic<bool> noted_resumption_ = false;
};

// Whether a reply to GET or DELETE /sessions/{id} shows that the session is over, or never was.
bool HasEnded(const Reply& reply);

// A session's `secondsLeft`, as "14m58s".
std::string TimeLeftOf(const json::Value& session);
// For the reply to POST /sessions/{id}/resume.
std::string DescribeResumption(std::string_view name, const json::Value& session);
// "512 B" or "1.5 MiB".
std::string FormatSize(int64_t bytes);

}  // namespace tollbox::cli
