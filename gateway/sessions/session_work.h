#pragma once

#include <optional>

#include "gateway/pipeline/work.h"
#include "gateway/sessions/driver.h"
#include "gateway/sessions/feed.h"
#include "gateway/sessions/session_client.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::gateway {

// A job in a session that exists. A session that has ended is an obstacle, and not a refusal at
// the door, since a result that was paid for can still be collected.
class SessionWork : public Work {
 public:
  // `found` is absent if only the payment can tell whose session is meant.
  SessionWork(const SessionClient& client, SessionRef named, std::optional<Answer<Session>> found)
      : client_(client), named_(std::move(named)), found_(std::move(found)) {}

  Task<Outlook> Foresee(const Request& request) override;
  Task<Answer<>> CheckOffer() override;
  Task<Answer<>> Place(const Request& request, job::v1::Caller& caller) override;
  Task<Answer<Readiness>> Reserve(const Assignment& assignment) override;
  Task<> Cancel(const Assignment& assignment) override;
  Task<Answer<job::v1::Outcome>> Run(const Assignment& assignment) override;
  operations::SessionFacts session() const override {
    return found_ && *found_ ? FactsOf(**found_) : operations::SessionFacts();
  }

 protected:
  // Refuses a request that does not suit the session.
  virtual Answer<> Suit(const Request& request, const Session& session) const = 0;
  virtual bool RunsCommand() const { return false; }
  // The session is reserved. This ends the reservation.
  virtual Task<Answer<job::v1::Outcome>> Perform(const Assignment& assignment,
                                                 Session& session) = 0;
  Task<Answer<>> Release(const Assignment& assignment, absl::Duration ttl);

  // REQUIRES: Place has succeeded.
  Session& placed() { return **found_; }

  const SessionClient& client_;

 private:
  Answer<> Examine(const Request& request) const;

  const SessionRef named_;
  std::optional<Answer<Session>> found_;
  // Set once the session is reserved.
  std::optional<job::v1::Isolation> isolation_;
};

// sandbox_extend.
class ExtendWork final : public SessionWork {
 public:
  using SessionWork::SessionWork;
  bool IsIdempotent() const override { return true; }

 private:
  Answer<> Suit(const Request& request, const Session& session) const override;
  Task<Answer<job::v1::Outcome>> Perform(const Assignment& assignment, Session& session) override;
};

// sandbox_exec. Both `driver` and `feed` may be null.
class ExecWork final : public SessionWork {
 public:
  ExecWork(const SessionClient& client, SessionRef named, std::optional<Answer<Session>> found,
           Driver driver, Feed* feed)
      : SessionWork(client, std::move(named), std::move(found)),
        driver_(std::move(driver)),
        feed_(feed) {}

  bool MayHaveStarted() const override { return may_have_started_; }
  // The executor remembers a session's latest commands. Nothing remembers a driver's work.
  Task<Answer<job::v1::Outcome>> Recover(const Assignment& assignment) override;

 private:
  Answer<> Suit(const Request& request, const Session& session) const override;
  bool RunsCommand() const override { return !driver_; }
  Task<Answer<job::v1::Outcome>> Perform(const Assignment& assignment, Session& session) override;
  Task<Answer<job::v1::Outcome>> Follow(const Assignment& assignment, Session& session);
  const sandbox::v1::ReadCommandRequest& NextRead(const Assignment& assignment,
                                                  const Session& session);
  // Adds it to the outcome so far, and says whether the command has ended.
  bool Keep(sandbox::v1::ReadCommandResponse read);

  const Driver driver_;
  Feed* const feed_;
  bool may_have_started_ = false;
  // Where Follow has got to, so that after a failure it feeds nothing twice.
  sandbox::v1::ReadCommandRequest next_read_;
  job::v1::Outcome so_far_;
};

}  // namespace tollbox::gateway
