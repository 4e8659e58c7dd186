#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "operations/operation.h"

// What can be done to a session. These need one, so they are not in All(), and doors take them to
// the gateway's Sessions.
namespace tollbox::operations {

// The most time that a session may have left.
inline constexpr absl::Duration kLongestSession = absl::Hours(24);
// Its time is sold in these, and a part of one costs as much as the whole.
inline constexpr absl::Duration kSessionPeriod = absl::Minutes(15);

// Jobs, each paid for and receipted. The gateway leaves what a port or a snapshot gives in the
// outcome's `tool_output_json`.
const Operation& SandboxStart();
const Operation& SandboxExtend();
const Operation& SandboxExec();
const Operation& SandboxCode();
const Operation& SandboxPort();
const Operation& SandboxSnapshot();
// Free. A policy decides them, but they are no jobs.
const Operation& SandboxStop();
const Operation& SandboxPause();
const Operation& SandboxResume();
const Operation& SandboxWriteFile();
const Operation& SandboxReadFile();
const Operation& SandboxInput();

std::span<const Operation* const> SessionOperations();

// The size whose limits are those of a one-shot job.
inline constexpr std::string_view kSmallSize = "small";
// The time that a qualified start or extension buys.
absl::Duration TimeBought(const Call& call);

// The units that are sold by the number: 15 minutes of a small session, and a part of a snapshot.
inline constexpr std::string_view kSessionPriceClass = "session";
inline constexpr std::string_view kSnapshotPriceClass = "snapshot";
struct CountedPrice {
  std::string_view unit;
  int64_t count = 0;
};
// Reads a price class such as "session:4".
std::optional<CountedPrice> CountIn(std::string_view price_class);
// The most that a snapshot may hold at its price.
int64_t BytesBought(const Call& call);

// Whether a qualified sandbox_exec answers as soon as its command has started.
bool RunsInBackground(const Call& call);
// How long such a command may run. Its job's wall time is only that of starting it.
absl::Duration BackgroundTime(const Call& call);

// Of `{cols, rows}`.
json::Value TerminalSchema();
job::v1::TerminalSize TerminalOf(const json::Value& size);

// Adds what every job in a session says of it.
json::Value InSession(const Call& call, json::Value reply);

// Such as "2026-01-02T03:04:05Z".
std::string TimeText(absl::Time time);

}  // namespace tollbox::operations
