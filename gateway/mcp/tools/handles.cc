#include "gateway/mcp/tools/handles.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/synchronization/mutex.h>

#include "gateway/overload/reply_memory.h"
#include "libs/crypto/crypto.h"
#include "operations/schema.h"
#include "tollbox/ledger/v1/ledger.pb.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using namespace payment::v1;

// Shares of the time to answer: for a tool that waits by choice, and for any. The rest is for
// making a handle.
constexpr double kWaitingShare = 0.8;
constexpr double kWorkingShare = 0.9;
constexpr absl::Duration kLeastTimeForHandle = absl::Seconds(5);
constexpr absl::Duration kPollInterval = absl::Milliseconds(250);

constexpr std::string_view kSchema = R"({
  "type": "object",
  "required": ["handle"],
  "properties": {"handle": {"type": "string", "description": "As the unfinished call gave it."}}
})";

// A call that may outlast its request. A result that nobody takes from here stays owed.
struct PendingCall {
  static Task<> Do(std::shared_ptr<PendingCall> self, const Tool& tool, ToolCall call) {
    self->answer = co_await tool.run(std::move(call));
    self->done.Set();
  }

  void SetJobId(const std::string& id) {
    const absl::MutexLock lock(mutex);
    job_id = id;
  }
  std::string JobId() {
    const absl::MutexLock lock(mutex);
    return job_id;
  }

  Latch done;
  // Is read only once `done` is set.
  Answer<Result> answer;
  absl::Mutex mutex;
  std::string job_id ABSL_GUARDED_BY(mutex);
};

Result StillRunning(std::string_view handle, std::string_view job_id) {
  Result result{.fields = Object{{"running", true}, {"handle", handle}, {"jobId", job_id}}};
  result.Say(
      "The job is still running. Do not start it again: call get_result with this handle, which "
      "waits for it and is free.");
  return result;
}

// So that the next call like it is a new job, and not taken for a retry.
Task<> MarkDelivered(const Service& payment, Attempt attempt) {
  ReleaseRequest request;
  *request.mutable_attempt() = std::move(attempt);
  request.set_delivered(true);
  static_cast<void>(co_await payment.Ask<ReleaseResponse>(request));
}

// A handle does not say what its job could give.
job::v1::Job LargestJob() {
  job::v1::Job job;
  job.mutable_command()->add_artifact_paths();
  job.mutable_limits()->set_kept_output_bytes(operations::Ceilings().kept_output_bytes);
  job.mutable_limits()->set_artifact_bytes(operations::Ceilings().artifact_bytes);
  return job;
}

Task<Answer<Reply>> Fetch(const Service& ledger, const PaidJob& paid) {
  ledger::v1::GetJobRequest request;
  request.set_job_id(paid.attempt().job_id());
  auto found = co_await ledger.client().Call<ledger::v1::GetJobResponse>(request, kCallTimeout);
  if (absl::IsNotFound(found.status())) {
    co_return Refuse(ProblemKind::kUnavailable, "result_pending",
                     "This job was cut off, and may have started. Make the first call again within "
                     "10 minutes: you get its result or your money back, and pay nothing more.");
  }
  if (!found.ok()) co_return std::unexpected(ledger.Broken(request, found.status()));
  const ledger::v1::StoredJob& job = found->job();
  if (!job.has_result())
    co_return Refuse(ProblemKind::kGone, "result_expired", "This job's result has expired.");
  co_return Reply{.job_id = request.job_id(),
                  .proof_hash = crypto::ToHex(job.proof_hash()),
                  .proof_salt = crypto::ToHex(job.result().salt()),
                  .payment_protocol = job.payment_protocol(),
                  .charged = paid.payment().amount() > 0,
                  .replayed = paid.delivered(),
                  .result = job.result().reply_json()};
}

}  // namespace

Task<Answer<Result>> Handles::RunInTime(const Tool& tool, ToolCall call) const {
  const absl::Time arrived = call.origin.arrived;
  const Latch hung_up = call.origin.hung_up;
  const auto pending = std::make_shared<PendingCall>();
  call.deadline = arrived + kWaitingShare * answer_within_;
  call.on_held = std::bind_front(&PendingCall::SetJobId, pending.get());
  scope_.Spawn(PendingCall::Do(pending, tool, std::move(call)));
  if (co_await pending->done.WaitFor(arrived + kWorkingShare * answer_within_ - absl::Now())) {
    co_return std::move(pending->answer);
  }

  CreateHandleRequest request;
  request.set_job_id(pending->JobId());
  Answer<CreateHandleResponse> created = std::unexpected(Problem());
  if (!request.job_id().empty()) {
    created = co_await services_.payment.Ask<CreateHandleResponse>(request, kLeastTimeForHandle);
  }
  if (pending->done.IsSet()) co_return std::move(pending->answer);
  // From here on the same call, even with a fresh payment, waits for this job and buys no other.
  hung_up.Set();
  if (created) co_return StillRunning(created->handle(), request.job_id());
  co_return Refuse(ProblemKind::kUnavailable, "in_progress",
                   "This call is still at work. Make it again, with the same arguments: it will "
                   "not be charged twice.");
}

Task<Answer<Result>> Handles::Collect(ToolCall call) const {
  RedeemHandleRequest request;
  request.set_handle(absl::StripAsciiWhitespace(call.arguments["handle"].Text()));
  auto redeemed = co_await services_.payment.Ask<RedeemHandleResponse>(request);
  while (redeemed && redeemed->has_busy()) {
    if (absl::Now() + kPollInterval > call.deadline ||
        co_await call.origin.hung_up.WaitFor(kPollInterval)) {
      co_return StillRunning(request.handle(), redeemed->busy().job_id());
    }
    redeemed = co_await services_.payment.Ask<RedeemHandleResponse>(request);
  }
  CO_RETURN_IF_REFUSED(redeemed);
  if (!redeemed->has_paid()) co_return std::unexpected(redeemed->refusal());

  ReplyMemory& memory = ReplyMemoryOf(call.origin);
  CO_RETURN_IF_REFUSED(co_await memory.ReserveStored(call.caller, LargestJob()));
  Answer<Reply> reply = co_await Fetch(services_.ledger, redeemed->paid());
  CO_RETURN_IF_REFUSED(reply);
  memory.Found(reply->result);
  reply->latency_ms = static_cast<int>(ToInt64Milliseconds(absl::Now() - call.origin.arrived));
  Result result = Result::Of(*reply);
  result.on_delivered = [this, attempt = redeemed->paid().attempt()] {
    scope_.Spawn(MarkDelivered(services_.payment, attempt));
  };
  co_return result;
}

Tool Handles::Collector() const {
  return {
      .name = "get_result",
      .input_schema = operations::Literal(kSchema),
      .annotations = {{"readOnlyHint", true}, {"openWorldHint", false}},
      .describe =
          [this](const Listing&) {
            return Describe(
                "Waits for a call that answered with a handle because it was still running, and "
                "gives its result. If that takes longer still, call this again.",
                "free",
                absl::StrCat("waits for ", ToInt64Seconds(kWaitingShare * answer_within_), " s"),
                Object{{"handle", "tbh_9f86d081884c7d659a2feaa0c55ad015"}});
          },
      .run = std::bind_front(&Handles::Collect, this),
  };
}

}  // namespace tollbox::gateway::mcp
