#pragma once

#include <memory>
#include <optional>
#include <string>

#include "gateway/pipeline/work.h"
#include "gateway/sessions/client/port_address.h"
#include "gateway/sessions/client/session_client.h"
#include "gateway/sessions/jobs/driver.h"

// What each job of a session does, for the pipeline.
namespace tollbox::gateway {

// The session that a job is for.
struct Target {
  const SessionClient& client;
  SessionRef named;
  // Absent if only the payment can tell whose session is meant.
  std::optional<Answer<Session>> found;
};

std::shared_ptr<Work> MakeStart(const SessionClient& client, const Sandboxes& sandboxes,
                                session::v1::SdkOptions sdk);
std::shared_ptr<Work> MakeExtension(Target target);
// A command or a cell.
std::shared_ptr<Work> MakeCommand(Target target);
std::shared_ptr<Work> MakeDriven(Target target, Driver driver);
std::shared_ptr<Work> MakePort(Target target, const PortSettings& ports, std::string public_url);
std::shared_ptr<Work> MakeSnapshot(Target target);

// Gives a start's `sessionToken`, which is a new one for each replay.
Task<Answer<json::Object>> IssueSessionToken(const Service& iam, const Request& request,
                                             std::string job_id);

}  // namespace tollbox::gateway
