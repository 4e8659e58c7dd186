#pragma once

#include "gateway/sessions/jobs/works.h"

namespace tollbox::gateway {

// A job in a session that exists. A session that has ended is an obstacle, and not a refusal at
// the door, since a result that was paid for can still be collected.
class SessionWork : public Work {
 public:
  explicit SessionWork(Target target)
      : client_(target.client), named_(std::move(target.named)), found_(std::move(target.found)) {}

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
  // Refuses a request that the session cannot serve. Unless it is overridden, it wakes the session.
  virtual Task<Answer<>> Examine(const Request& request);
  // The command that it will run, if any.
  virtual std::optional<job::v1::Job> JobFor(const Request&) { return std::nullopt; }
  // The session is reserved. This ends the reservation.
  virtual Task<Answer<job::v1::Outcome>> Perform(const Assignment& assignment) = 0;

  // REQUIRES: the session has been found.
  Session& placed() { return **found_; }

  const SessionClient& client_;

 private:
  const SessionRef named_;
  std::optional<Answer<Session>> found_;
};

// An outcome that holds only what the job's reply is to say.
job::v1::Outcome OutcomeOf(const json::Value& reply);

}  // namespace tollbox::gateway
