#pragma once

#include <absl/status/status.h>

#include <string>

#include "executor-svc/launchers/channel.h"
#include "tollbox/job/v1/job.pb.h"

// A sandbox's files, reached through its init. These calls block.
namespace tollbox::executor {

// Why the init refused, and two refusals that give it. The words are ours, so nothing that an init
// says reaches the caller as text.
std::string Reason(const guest::Frame& failure);
absl::Status CannotWrite(std::string_view path, const guest::Frame& failure);
absl::Status CannotStartIn(std::string_view path, const guest::Frame& failure);

// InvalidArgument, in words for the caller: it cannot be done as asked. Unavailable: our fault.
absl::Status PutFile(Channel& init, const job::v1::File& file);
absl::Status CheckWorkingDirectory(Channel& init, const std::string& path);

// Adds each of the command's artifacts to the outcome, or the reason why it is missing. Whatever
// the init says, this takes bounded time and keeps at most `max_bytes`.
void CollectArtifacts(Channel& init, const job::v1::Command& command, size_t max_bytes,
                      job::v1::Outcome& outcome);

}  // namespace tollbox::executor
