#pragma once

#include <string>

#include "gateway/e2b/backend.h"

namespace tollbox::gateway::e2b {

// A request for a job of the key's. Null arguments are left out.
Request JobRequest(const Backend& backend, Origin origin, const job::v1::Caller& caller,
                   const operations::Operation& operation, json::Object arguments);

// Runs a job that no client will repeat, since the SDKs' retries would be new jobs. So it collects
// what is paid for and owed by itself, and failing that refuses in a way that is not retried.
Task<Answer<Reply>> RunOnce(Request request, Pipeline::Runner run);

// A session, in the hands of one request that may act as its owner's key.
class Sandbox {
 public:
  Sandbox(const Backend& backend, Origin origin, Session session)
      : backend_(backend), origin_(std::move(origin)), session_(std::move(session)) {}

  // Finds the one that the request's headers name, in any state, by its token of that kind.
  static Task<Answer<Sandbox>> Authenticate(
      const Backend& backend, const Origin& origin,
      session::v1::TokenKind kind = session::v1::TOKEN_KIND_ACCESS);
  // Authenticate, and then Wake.
  static Task<Answer<Sandbox>> Enter(const Backend& backend, const Origin& origin,
                                     session::v1::TokenKind kind = session::v1::TOKEN_KIND_ACCESS);

  Task<Answer<>> Refresh() { return backend_.client.Refresh(session_); }
  // As the SDKs see it: a pause of ours does not show, and one that is due does.
  Answer<> CheckRunning() const;
  // The same, after resuming one that was created to resume by itself.
  Task<Answer<>> Wake();
  // Gives it that long from now, and buys only the time that is not yet paid for.
  Task<Answer<>> SetTimeout(absl::Duration timeout, bool may_shorten);
  // REQUIRES: it is open and not running.
  Task<Answer<>> Resume(absl::Duration timeout, bool keep_processes);

  Request JobRequest(const operations::Operation& operation, json::Object arguments) const;
  Task<Answer<Reply>> Run(Request request) const;
  // For what its executor answers with no policy and no price.
  template <typename Response>
  Task<Answer<Response>> Ask(auto request, absl::Duration timeout = kCallTimeout) {
    const SessionClient& client = backend_.client;
    co_return co_await client.Use(session_,
                                  [&] { return client.Ask<Response>(session_, request, timeout); });
  }

  // What is left of all that was bought, whatever its timeout.
  absl::Duration paid_time() const;
  SessionAccess access() const;
  const Session& session() const { return session_; }
  const Origin& origin() const { return origin_; }
  const Backend& backend() const { return backend_; }
  Sessions& sessions() const { return backend_.sessions; }

 private:
  const Backend& backend_;
  Origin origin_;
  Session session_;
};

}  // namespace tollbox::gateway::e2b
