#pragma once

#include <string>

#include "libs/policy/policy.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::iam {

// It has neither a key nor a paying wallet.
bool IsAnonymous(const job::v1::Caller& caller);

// The key's grant, or else the paying wallet, or else the network address. Never a label that the
// caller typed.
std::string GrantOf(const job::v1::Caller& caller);

// Whose count a call adds to. Where nobody pays, the grant stands in for the payer.
std::string SubjectOf(const job::v1::Caller& caller, policy::Scope scope);

}  // namespace tollbox::iam
