#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "libs/tlog/keys.h"

// C2SP signed notes: text, an empty line, and a line for each signature.
namespace tollbox::tlog {

// REQUIRES: `text` ends with a line feed.
std::string SignNote(std::string_view text, const SignerKey& key);

// The note's text, if `key` signed it. Signatures by other keys are skipped.
// InvalidArgument: it is not a note. Unauthenticated: that key did not sign this text.
absl::StatusOr<std::string> OpenNote(std::string_view note, const VerifierKey& key);

}  // namespace tollbox::tlog
