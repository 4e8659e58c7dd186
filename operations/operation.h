#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::operations {

// The price class of a call that a door gives away.
inline constexpr std::string_view kFreePriceClass = "free";

// The name of the browser's operation, and of its image.
inline constexpr const char* kBrowser = "browser";

// The most that a sandboxed job may use.
struct Ceilings {
  absl::Duration wall_time = absl::Seconds(60);
  int64_t memory_bytes = int64_t{512} << 20;
  int processes = 128;
  int64_t disk_bytes = int64_t{256} << 20;
  int64_t kept_output_bytes = 1 << 20;
  int64_t output_bytes = 16 << 20;
  int64_t artifact_bytes = 1 << 20;
  // In place of `memory_bytes` and `processes` in the browser's image: Chromium needs more.
  int64_t browser_memory_bytes = int64_t{1} << 30;
  int browser_processes = 512;
};

// The session that a job has, as far as it is known.
struct SessionFacts {
  std::string id;
  std::string image;
  std::string size;
  absl::Time expiry;
  // Its own variables, or null.
  json::Value environment;
  // What replies say of a resume that its owner did not ask for, or null.
  json::Value resumed;
  // For a snapshot: the size of its files, as a tar.
  int64_t bytes = 0;
};

// A request for an operation, whichever door it came through.
struct Call {
  json::Value arguments;
  bool dry_run = false;
  Ceilings ceilings;
  // Known only once the job is held: to `render`, and not to `plan`.
  std::string job_id;
  SessionFacts session;
};

// How a job's result came to be the caller's.
struct Sale {
  std::string_view job_id;
  // The stored reply, in canonical form.
  std::string_view result;
  job::v1::Payment payment;
  // Where the money moved, such as a transaction's hash. Empty if none did.
  std::string_view reference;
};

// The unit that is priced, authorized, run and logged. All that a door knows of it is here.
struct Operation {
  // InvalidArgument's message starts with the argument's name and says what it must be.
  absl::StatusOr<job::v1::Job> Qualify(const Call& call) const;
  // The arguments as they may be stored.
  json::Value Redact(json::Value arguments) const;

  std::string name;
  std::string description;
  // A tool can be asked for a dry run, and is served at /exec/tool.
  bool is_tool = false;
  // Where any other operation is served, with its arguments as the body.
  std::string route;
  json::Value schema;
  json::Value example;
  // The first is quoted to a caller who has not yet said what they want.
  std::vector<std::string> price_classes;
  // Its effects show before its reply does, so all but a dry run is paid for before it runs.
  bool captures_first = false;
  // Its reply's envelope holds a secret. A spent payment is public, so that alone never replays it.
  bool is_private = false;
  // It needs no executor: paying for it is all that it does.
  bool runs_nothing = false;
  // A long idempotency key and the same request get the stored reply, with no credential.
  bool replays_by_key = false;
  // Its clients read the newest form of offer from a 402's body, where an older one usually is.
  bool newest_offer_only = false;
  // It is asked of a session that exists. Its result has `sessionId`, and its request's digest too.
  bool in_session = false;
  // Its output can be had as it is written.
  bool streams = false;
  // Its price depends on what its session holds, so a repeat may be quoted another.
  bool price_varies = false;
  // The operation whose verdict it shares, where a policy does not name it.
  std::string follows;
  // It hands the programs of that operation text that is no command, such as typed input. Rules on
  // commands cannot judge it.
  bool is_free_form = false;
  // The names of what `enclose` gives, and of what a private operation's route adds.
  std::vector<std::string> extra_envelope_fields;
  // Arguments that are objects whose values may be secrets.
  std::vector<std::string> secret_arguments;

  // Is only given arguments that fit the schema.
  absl::StatusOr<job::v1::Job> (*plan)(const Call& call) = nullptr;
  // Gives the reply, less its envelope. Null if it is no job.
  std::function<json::Value(const Call&, const job::v1::Job&, const job::v1::Outcome&)> render;
  // Gives the members that its route adds to the usual envelope. Null if there are none.
  json::Object (*enclose)(const Call& call, const Sale& sale) = nullptr;
};

}  // namespace tollbox::operations
