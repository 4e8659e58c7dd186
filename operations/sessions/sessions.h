#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "operations/operation.h"

// What can be done to a session. These need one, so they are not in All(), and doors take them to
// the gateway's Sessions.
namespace tollbox::operations {

// The most time that a session may have left.
inline constexpr absl::Duration kLongestSession = absl::Hours(24);
inline constexpr size_t kMaxSessionFileBytes = 32 << 20;

// Jobs, each paid for and receipted.
const Operation& SandboxStart();
const Operation& SandboxExtend();
const Operation& SandboxExec();
// Free. A policy decides them, but they are no jobs.
const Operation& SandboxStop();
const Operation& SandboxWriteFile();
const Operation& SandboxReadFile();

std::array<const Operation*, 6> SessionOperations();

// The time that a qualified start or extension buys.
absl::Duration TimeBought(const Call& call);
// How many periods of 15 minutes a price class stands for, if it is a session's.
std::optional<int64_t> PeriodsIn(std::string_view price_class);
// The price class of one period.
inline constexpr std::string_view kSessionPriceClass = "session";

// Whether a qualified sandbox_exec answers as soon as its command has started.
bool RunsInBackground(const Call& call);
// How long such a command may run. Its job's wall time is only that of starting it.
absl::Duration BackgroundTime(const Call& call);

// A path as people write it, made relative to the workspace. The workspace itself is empty.
// InvalidArgument: it leads elsewhere.
absl::StatusOr<std::string> WorkspacePath(std::string_view path);

// Such as "2026-01-02T03:04:05Z".
std::string TimeText(absl::Time time);

}  // namespace tollbox::operations
