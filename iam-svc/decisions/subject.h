#pragma once

#include <string>

#include "tollbox/job/v1/job.pb.h"

namespace tollbox::iam {

// It has neither a key nor a paying wallet.
bool IsAnonymous(const job::v1::Caller& caller);

// Whose limits a call counts against: the key's grant, or else the paying wallet, or else the
// network address. Never a label that the caller typed.
std::string SubjectOf(const job::v1::Caller& caller);

}  // namespace tollbox::iam
