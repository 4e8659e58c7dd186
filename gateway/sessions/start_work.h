#pragma once

#include <optional>
#include <string>

#include "gateway/pipeline/work.h"
#include "gateway/sessions/directory.h"

namespace tollbox::gateway {

// sandbox_start. The sandbox is up before the payment is captured, and its time starts after.
class StartWork final : public Work {
 public:
  StartWork(const Directory& directory, const Sandboxes& sandboxes)
      : directory_(directory), services_(directory.services()), sandboxes_(sandboxes) {}

  Task<Outlook> Foresee(const Request& request) override;
  Task<Answer<Readiness>> Reserve(const Assignment& assignment) override;
  Task<> Cancel(const Assignment& assignment) override;
  Task<Answer<job::v1::Outcome>> Run(const Assignment& assignment) override;
  operations::SessionFacts session() const override;
  bool IsIdempotent() const override { return true; }

 private:
  Task<Answer<>> Admit(const Assignment& assignment) const;
  // What iam-svc has of the job's session, which another attempt may have started. It may be empty.
  Task<Answer<Session>> Recorded(const Assignment& assignment) const;
  Task<> CloseOwnSandbox(const Assignment& assignment) const;

  const Directory& directory_;
  const Services& services_;
  const Sandboxes& sandboxes_;
  // These two are set once the sandbox is up.
  std::string replica_;
  std::optional<job::v1::Isolation> isolation_;
  Session session_;
};

// Gives a start's `sessionToken`, which is a new one for each replay.
Task<Answer<json::Object>> IssueSessionToken(const Service& iam, const Request& request,
                                             std::string job_id);

}  // namespace tollbox::gateway
