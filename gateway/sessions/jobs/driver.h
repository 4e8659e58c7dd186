#pragma once

#include <functional>
#include <string>

#include "gateway/request/request.h"
#include "gateway/sessions/client/session_client.h"

namespace tollbox::gateway {

// A job that is paid for, and the session that it has.
struct ParentJob {
  std::string job_id;
  Session session;
  // Whose policy decides it.
  job::v1::Caller caller;
};

// Does a sandbox_exec job's work in place of one command, such as by calling Sessions::RunChild.
// The money has moved by then, so a refusal leaves the job owed, or has it refunded if it is final.
// It may refuse only if it has started nothing, or else with `result_lost`.
using Driver = std::function<Task<Answer<job::v1::Outcome>>(const Request&, const ParentJob&)>;

}  // namespace tollbox::gateway
