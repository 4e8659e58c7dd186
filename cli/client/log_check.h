#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <string>

#include "libs/tlog/keys.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::cli {

using ReadLogPage = absl::FunctionRef<absl::StatusOr<ledger::v1::ReadLogResponse>(int64_t start)>;
using NoteFault = absl::FunctionRef<void(std::string subject, std::string detail)>;

// Hashes the whole log anew, a page at a time, and compares it with the stored hashes and with a
// checkpoint that `key` signed. Returns how many entries it hashed. It fails only if `read` does.
absl::StatusOr<int64_t> RecomputeLog(ReadLogPage read, const tlog::VerifierKey& key,
                                     NoteFault note_fault);

}  // namespace tollbox::cli
