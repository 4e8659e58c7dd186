#include "executor-svc/tools/toolbox.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <ranges>
#include <thread>

#include "common/rpc/time.h"
#include "executor-svc/telemetry/stopwatch.h"
#include "executor-svc/tools/http_get.h"
#include "executor-svc/tools/pure.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools {
namespace {

using job::v1::Job;
using job::v1::Outcome;

// More threads than cores, so that a few costly calls do not hold up the cheap ones.
constexpr int kLeastComputingThreads = 8;
constexpr size_t kComputingQueue = 256;
constexpr int kFetchingThreads = 32;
constexpr size_t kFetchingQueue = 160;
// The rest of the queue is for those that were admitted and are being paid for.
constexpr int kMaxAdmittedFetches = 128;

constexpr std::string_view kHttpGet = "http_get";

using PureTool = Output (*)(const json::Value& arguments);

// By the name in each one's entry.
const std::map<std::string, PureTool>& PureTools() {
#define TOLLBOX_ENTRY(Name) {operations::Name().name, Name},
  static const auto& all =
      *new std::map<std::string, PureTool>{TOLLBOX_TOOLS(TOLLBOX_ENTRY, TOLLBOX_SKIP)};
#undef TOLLBOX_ENTRY
  return all;
}

constexpr auto ShareOf(auto whole) { return whole * 3 / 4; }

bool Fetches(const Job& job) { return job.operation() == kHttpGet && !job.dry_run(); }

// Whether it takes less than the change of thread would. Only these tools' work is in proportion to
// their arguments.
bool IsTrifle(const Job& job) {
  constexpr size_t kMaxBytes = 2048;
  return (job.operation() == "hash_generate" || job.operation() == "json_parse") &&
         job.tool().arguments_json().size() <= kMaxBytes;
}

absl::StatusOr<json::Value> CheckedArguments(const Job& job, const egress::Guard& guard) {
  ABSL_ASSIGN_OR_RETURN(json::Value arguments, json::Parse(job.tool().arguments_json()));
  if (job.operation() == kHttpGet) {
    ABSL_RETURN_IF_ERROR(CheckHttpGet(arguments, guard));
  } else if (!PureTools().contains(job.operation())) {
    return Fail("There is no tool ", text::Quote(job.operation()), ".");
  }
  return arguments;
}

absl::StatusOr<Outcome> ToOutcome(const Output& output) {
  // The reply is in canonical form, where 1e20 has all of its digits.
  const absl::Status status =
      output.ok() ? CheckOutputSize(json::Canonical(*output).size()) : output.status();
  Outcome outcome;
  if (status.ok()) {
    outcome.set_tool_output_json(json::Write(*output));
  } else if (absl::IsInvalidArgument(status)) {
    outcome.set_exit_code(1);
    outcome.set_tool_error(text::ToValidUtf8(status.message()));
  } else {
    return status;
  }
  return outcome;
}

}  // namespace

Toolbox::Threads::Threads(int count, size_t queue)
    : turns({.slots = count,
             .queue = queue,
             .slots_per_caller = ShareOf(count),
             .queue_per_caller = ShareOf(queue)},
            {busy, queued, memory}),
      pool(count, count) {}

Toolbox::Toolbox(egress::FetchRules outbound)
    : outbound_(std::move(outbound)),
      computing_(
          std::max(kLeastComputingThreads, static_cast<int>(std::thread::hardware_concurrency())),
          kComputingQueue),
      fetching_(kFetchingThreads, kFetchingQueue) {}

absl::Status Toolbox::Admit(const Job& job, const std::string& share) const {
  if (Fetches(job)) {
    const absl::MutexLock lock(mutex_);
    const int all = std::ranges::fold_left(fetches_ | std::views::values, 0, std::plus());
    const int own = fetches_.contains(share) ? fetches_.at(share) : 0;
    if (all >= kMaxAdmittedFetches || own >= ShareOf(kMaxAdmittedFetches)) {
      return absl::ResourceExhaustedError("too many fetches are under way");
    }
  }
  return CheckedArguments(job, outbound_.guard).status();
}

Task<absl::StatusOr<Outcome>> Toolbox::Run(const Job& job, std::stop_token cancelled,
                                           std::string share) {
  if (IsTrifle(job)) co_return RunHere(job, cancelled);
  const int fetches = Fetches(job) ? 1 : 0;
  CountFetch(share, fetches);
  const absl::Cleanup uncount = [&] { CountFetch(share, -fetches); };
  Threads& threads = Fetches(job) ? fetching_ : computing_;
  // Every call ahead has a bounded cost, and this one is cancelled at its own deadline.
  CO_ASSIGN_OR_RETURN(const Slots::Grant turn,
                      co_await threads.turns.Acquire({share}, absl::InfiniteDuration(), cancelled));
  co_return co_await threads.pool.Run([&] { return RunHere(job, cancelled); });
}

void Toolbox::CountFetch(const std::string& share, int change) {
  const absl::MutexLock lock(mutex_);
  fetches_[share] += change;
  if (fetches_[share] == 0) fetches_.erase(share);
}

absl::StatusOr<Outcome> Toolbox::RunHere(const Job& job, const std::stop_token& cancelled) const {
  if (cancelled.stop_requested()) return absl::CancelledError("the job was cancelled");
  const Stopwatch running;
  ABSL_ASSIGN_OR_RETURN(const json::Value arguments, CheckedArguments(job, outbound_.guard));
  Output output;
  if (Fetches(job)) {
    const absl::Time deadline = absl::Now() + rpc::FromProto(job.limits().wall_time());
    output = HttpGet(arguments, outbound_, {deadline, cancelled});
  } else if (job.operation() == kHttpGet) {
    output = absl::StrCat("Simulated GET ", arguments["urlAsWritten"].Text());
  } else {
    output = PureTools().at(job.operation())(arguments);
  }
  ABSL_ASSIGN_OR_RETURN(Outcome outcome, ToOutcome(output));
  outcome.mutable_isolation()->set_launcher("builtin");
  outcome.mutable_isolation()->set_network(Fetches(job));
  *outcome.mutable_wall_time() = rpc::ToProto(running.Elapsed());
  return outcome;
}

}  // namespace tollbox::executor::tools
