#pragma once

#include <optional>
#include <string>

#include "gateway/pipeline/work.h"
#include "gateway/sessions/session_client.h"

namespace tollbox::gateway {

// sandbox_start. The sandbox is up before the payment is captured, and its time starts after.
// Attempts at one job may overlap. Each uses its number as the epoch, so an older one can neither
// change the session nor close its sandbox.
class StartWork final : public Work {
 public:
  StartWork(const SessionClient& client, const Sandboxes& sandboxes)
      : client_(client), services_(client.services()), sandboxes_(sandboxes) {}

  Task<Outlook> Foresee(const Request& request) override;
  Task<Answer<Readiness>> Reserve(const Assignment& assignment) override;
  Task<> Cancel(const Assignment& assignment) override;
  Task<Answer<job::v1::Outcome>> Run(const Assignment& assignment) override;
  operations::SessionFacts session() const override;
  bool IsIdempotent() const override { return true; }

 private:
  Task<Answer<Session>> Admit(const Assignment& assignment) const;

  const SessionClient& client_;
  const Services& services_;
  const Sandboxes& sandboxes_;
  session::v1::Placement placement_;
  // Set once the sandbox is up.
  std::optional<job::v1::Isolation> isolation_;
  Session session_;
};

// Gives a start's `sessionToken`, which is a new one for each replay.
Task<Answer<json::Object>> IssueSessionToken(const Service& iam, const Request& request,
                                             std::string job_id);

}  // namespace tollbox::gateway
