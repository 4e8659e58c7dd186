#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <string>

#include "libs/tlog/keys.h"
#include "libs/tlog/merkle.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::cli {

using ReadLogPage = absl::FunctionRef<absl::StatusOr<ledger::v1::ReadLogResponse>(int64_t start)>;
using NoteFault = absl::FunctionRef<void(std::string subject, std::string detail)>;

// Hashes the entries that `tree` lacks into it, a page at a time, and compares that with the stored
// hashes and with a checkpoint that `key` signed. It fails only if `read` does.
absl::Status RecomputeLog(ReadLogPage read, const tlog::VerifierKey& key, NoteFault note_fault,
                          tlog::Frontier& tree);

}  // namespace tollbox::cli
