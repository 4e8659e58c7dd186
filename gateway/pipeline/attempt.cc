#include "gateway/pipeline/attempt.h"

#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "gateway/request/credentials.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/tlog/digest.h"
#include "operations/catalog/policy_view.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::gateway {
namespace {

// payment-svc answers sooner than this, with settlement_unknown if need be.
constexpr absl::Duration kCaptureTimeout = absl::Minutes(2);

// Runs both at once, and gives the second's answer.
Task<Answer<>> Meanwhile(Task<Answer<>> aside, Task<Answer<>> main) {
  const Latch aside_done;
  Spawn(std::move(aside), [aside_done](const Answer<>&) { aside_done.Set(); });
  Answer<> answer = co_await main;
  co_await aside_done.Wait();
  co_return answer;
}

}  // namespace

Attempt::Attempt(const Settings& settings, const Services& services, PipelineMetrics& metrics,
                 RefusalLog& refusals, const Request& request, Work& work,
                 const payment::v1::Purchase& purchase, const payment::v1::Held& held)
    : settings_(settings),
      services_(services),
      metrics_(metrics),
      refusals_(refusals),
      request_(request),
      work_(work),
      purchase_(purchase),
      held_(held),
      caller_(request.caller),
      decision_(held.decision()),
      capturing_(held.stage() >= payment::v1::STAGE_CAPTURING),
      paid_(held.stage() >= payment::v1::STAGE_PAID),
      reply_headers_(held.reply_headers()),
      reference_(held.reference()) {
  // A job that is part of another is free, and comes with that one's payer.
  if (!held.payer().empty()) caller_.set_payer(held.payer());
}

Task<Answer<Reply>> Attempt::Finish(Outlook outlook) {
  network_ = outlook.network;
  Answer<> progress;
  if (held_.attempt().number() > 1 || capturing_) progress = co_await Recall();
  if (progress && !stored_ && outlook.obstacle) progress = std::unexpected(*outlook.obstacle);
  if (progress && !stored_) progress = co_await work_.Place(request_, caller_);
  // A pause or a block withholds no result that is paid for. But no code starts, even if it is
  // owed.
  if (progress && !(capturing_ && stored_)) progress = co_await Screen();
  if (progress && !capturing_) progress = co_await metrics_.Time(Step::kAuthorize, Authorize());
  if (progress && !stored_) progress = co_await Produce();
  co_return co_await Deliver(std::move(progress));
}

Task<Answer<Reply>> Attempt::Record(Rejection rejection) {
  caller_ = std::move(rejection.caller);
  decision_ = std::move(rejection.decision);
  co_return co_await Deliver(co_await metrics_.Time(Step::kAppend, Append(rejection.outcome)));
}

Task<Answer<Reply>> Attempt::Deliver(Answer<> progress) {
  if (progress && !stored_->has_result()) {
    co_return Refuse(410, "result_expired",
                     "This job's result has expired. To run it again, send a new payment and a new "
                     "Idempotency-Key.");
  }
  if (progress && !paid_) progress = co_await metrics_.Time(Step::kCapture, Capture());
  if (!progress) co_return std::unexpected(Owed(std::move(progress.error())));
  Answer<json::Object> confided;
  if (request_.issue_secrets) confided = co_await request_.issue_secrets(request_, job_id());
  if (!confided) co_return std::unexpected(Owed(std::move(confided.error())));

  Reply reply{.job_id = job_id(),
              .proof_hash = crypto::ToHex(stored_->proof_hash()),
              .proof_salt = crypto::ToHex(stored_->result().salt()),
              .payment_protocol = held_.payment().protocol(),
              .charged = held_.payment().amount() > 0,
              .replayed = replayed_,
              .result = std::move(*stored_->mutable_result()->mutable_reply_json()),
              .payment = held_.payment(),
              .reference = reference_};
  reply.private_fields = *std::move(confided);
  reply.headers = ReplyHeaders();
  co_return reply;
}

Task<Answer<>> Attempt::Recall() {
  ledger::v1::GetJobRequest request;
  request.set_job_id(job_id());
  auto found =
      co_await services_.ledger.client().Call<ledger::v1::GetJobResponse>(request, kCallTimeout);
  if (found.ok()) {
    stored_ = std::move(*found->mutable_job());
    replayed_ = true;
  } else if (!absl::IsNotFound(found.status()) || held_.stage() == payment::v1::STAGE_DELIVERED) {
    co_return std::unexpected(services_.ledger.Broken(request, found.status()));
  }
  co_return {};
}

Task<Answer<>> Attempt::Produce() {
  if (request_.operation->runs_nothing) {
    // Any text passes for a card's token until it is charged, and must not earn a receipt.
    if (held_.capture_first() && !paid_) {
      CO_RETURN_IF_REFUSED(co_await metrics_.Time(Step::kCapture, Capture()));
    }
    job::v1::Outcome nothing;
    nothing.mutable_isolation()->set_launcher("none");
    co_return co_await metrics_.Time(Step::kAppend, Append(nothing));
  }
  const bool shows_effects =
      network_ || (request_.operation->captures_first && !request_.job.dry_run());
  const bool capture_first =
      settings_.capture_first || shows_effects || held_.capture_first() || capturing_;
  const Answer<job::v1::Outcome> outcome = co_await RunWatched(capture_first);
  if (!outcome) {
    // A job whose capture has begun may yet run without being authorized again, so it still counts.
    if (!capturing_) co_await CancelAuthorization();
    co_return std::unexpected(outcome.error());
  }
  if (outcome->rejected() && !capturing_ && held_.payment().amount() > 0) {
    co_await CancelAuthorization();
    rejection_ = Rejection{job_id(), caller_, decision_, *outcome};
    co_return Refuse(400, "rejected", "The code was rejected before it started.");
  }
  Task<Answer<>> append = metrics_.Time(Step::kAppend, Append(*outcome));
  const bool is_one_off = held_.payment().amount() == 0 && request_.idempotency_key.empty();
  if (paid_ || !is_one_off) co_return co_await append;
  // With no money and no retry at stake, the order does not matter. Deliver repeats a failure.
  co_return co_await Meanwhile(metrics_.Time(Step::kCapture, Capture()), std::move(append));
}

Task<Answer<>> Attempt::Screen() {
  const std::string& operation = request_.operation->name;
  Answer<> screened = co_await services_.enforcer->Screen(caller_, operation);
  if (screened || capturing_ || screened.error().code() == "paused") co_return screened;
  job::v1::Decision grounds;
  if (screened.error().status() != 503) grounds.set_rule("operator");
  co_return std::unexpected(co_await refusals_.Record(
      {request_.origin.request_id, caller_, operation, job_id(), std::move(grounds)},
      std::move(screened.error())));
}

Task<Answer<>> Attempt::Authorize() {
  iam::v1::AuthorizeRequest request;
  request.set_job_id(job_id());
  request.set_attempt(held_.attempt().number());
  *request.mutable_caller() = caller_;
  request.set_operation(request_.operation->name);
  request.set_arguments_json(
      json::Write(operations::PolicyArguments(*request_.operation, request_.call, request_.job)));
  request.set_dry_run(request_.job.dry_run());
  request.set_amount(held_.payment().amount());
  auto response = co_await services_.iam.Ask<iam::v1::AuthorizeResponse>(request);
  // The count may have been taken before the answer was lost.
  if (!response && !stored_) co_await CancelAuthorization();
  if (response && response->has_allowed()) {
    decision_ = response->allowed();
    co_return {};
  }
  co_return std::unexpected(
      co_await refusals_.Record({request_.origin.request_id, caller_, request.operation(), job_id(),
                                 response ? response->grounds() : job::v1::Decision()},
                                response ? response->refusal() : response.error()));
}

Task<Answer<job::v1::Outcome>> Attempt::RunWatched(bool capture_first) {
  const std::shared_ptr<Watch> watch =
      services_.enforcer->Begin(job_id(), caller_, request_.operation->name);
  if (capture_first && !paid_) CO_RETURN_IF_REFUSED(co_await ReserveAndCapture(*watch));
  Answer<job::v1::Outcome> outcome = co_await metrics_.Time(Step::kRun, work_.Run(Assign(*watch)));
  // To the executor's caller, a job that was halted in the queue looks like a fault.
  if (!outcome && outcome.error().status() == 503) CO_RETURN_IF_REFUSED(watch->Check());
  co_return outcome;
}

Task<Answer<>> Attempt::ReserveAndCapture(Watch& watch) {
  const Assignment assignment = Assign(watch);
  const Answer<Readiness> readiness =
      co_await metrics_.Time(Step::kReserve, work_.Reserve(assignment));
  CO_RETURN_IF_REFUSED(readiness);
  if (*readiness == Readiness::kRejected) co_return {};
  // Both the queue and the capture can take long enough for the operator to step in.
  Answer<> ready = watch.Check();
  if (ready) ready = co_await metrics_.Time(Step::kCapture, Capture());
  if (ready) ready = watch.Check();
  if (!ready) co_await work_.Cancel(assignment);
  co_return ready;
}

Task<Answer<>> Attempt::Append(const job::v1::Outcome& outcome) {
  const operations::Operation& operation = *request_.operation;
  ledger::v1::AppendJobRequest request;
  request.set_job_id(job_id());
  request.set_request_json(json::Write(request_.redacted));
  request.set_request_id(request_.origin.request_id);
  *request.mutable_caller() = caller_;
  *request.mutable_elapsed() = rpc::ToProto(absl::Now() - request_.origin.arrived);
  *request.mutable_wall_time() = outcome.wall_time();
  *request.mutable_cpu_time() = outcome.cpu_time();

  ledger::v1::Result& result = *request.mutable_result();
  result.set_salt(crypto::RandomBytes(32));
  operations::Call call = request_.call;
  call.job_id = job_id();
  call.session = work_.session();
  request.set_session_id(call.session.id);
  result.set_reply_json(json::Canonical(operation.render(call, request_.job, outcome)));

  ledger::v1::Receipt& receipt = *request.mutable_receipt();
  receipt.set_operation(operation.name);
  receipt.set_dry_run(request_.job.dry_run());
  *receipt.mutable_decision() = decision_;
  receipt.set_exit_code(outcome.exit_code());
  receipt.set_limit_exceeded(outcome.limit_exceeded());
  *receipt.mutable_isolation() = outcome.isolation();
  *receipt.mutable_payment() = held_.payment();
  const std::string session_id = operation.in_session ? call.session.id : "";
  receipt.set_request_digest(tlog::SaltedDigest(
      result.salt(), tlog::CanonicalRequest(operation.name, request_.sent, session_id)));
  receipt.set_reply_digest(tlog::SaltedDigest(result.salt(), result.reply_json()));

  // Giving up would throw the run away, so a ledger that is restarting is waited for.
  const absl::Duration patience = rpc::FromProto(held_.lease());
  const absl::Time give_up = absl::Now() + patience;
  auto appended = co_await services_.ledger.Ask<ledger::v1::AppendJobResponse>(request);
  while (!appended && absl::Now() < give_up) {
    co_await Sleep(patience / 20);
    appended = co_await services_.ledger.Ask<ledger::v1::AppendJobResponse>(request);
  }
  CO_RETURN_IF_REFUSED(appended);
  // If another attempt got there first, its result is the only one.
  stored_ = std::move(*appended->mutable_job());
  replayed_ = appended->repeated();
  co_return {};
}

Task<Answer<>> Attempt::Capture() {
  payment::v1::CaptureRequest request;
  *request.mutable_attempt() = held_.attempt();
  *request.mutable_purchase() = purchase_;
  *request.mutable_decision() = decision_;
  *request.mutable_headers() = PaymentHeaders(request_.origin.headers);
  capturing_ = true;
  auto response =
      co_await services_.payment.Ask<payment::v1::CaptureResponse>(request, kCaptureTimeout);
  CO_RETURN_IF_REFUSED(response);
  if (!response->has_paid()) {
    declined_ = response->refusal().status() == 402;
    co_return std::unexpected(response->refusal());
  }
  paid_ = true;
  reply_headers_ = response->paid().reply_headers();
  reference_ = response->paid().reference();
  co_return {};
}

Task<> Attempt::CancelAuthorization() const {
  iam::v1::CancelAuthorizationRequest request;
  request.set_job_id(job_id());
  request.set_attempt(held_.attempt().number());
  static_cast<void>(co_await services_.iam.Ask<iam::v1::CancelAuthorizationResponse>(request));
}

Assignment Attempt::Assign(Watch& watch) const {
  return {.request = request_,
          .job_id = job_id(),
          .caller = caller_,
          .network = network_,
          .queue_timeout = QueueTimeout(),
          .reply_headers = ReplyHeaders(),
          .watch = watch};
}

Headers Attempt::ReplyHeaders() const {
  Headers headers;
  for (const auto& header : reply_headers_) headers.emplace_back(header.name(), header.value());
  return headers;
}

Problem Attempt::Owed(Problem problem) const {
  const bool was_delivered = held_.stage() == payment::v1::STAGE_DELIVERED;
  if (!capturing_ || declined_ || was_delivered || held_.payment().amount() == 0) return problem;
  // Neither a session nor a key that has gone comes back, so there is no use in asking again.
  const std::string_view remedy =
      problem.status() == 410 || problem.status() == 401
          ? " This job is paid for and has no result, so the operator's audit lists it for a "
            "refund."
          : " This job is paid for, and its result is owed to you: send the same request again.";
  Problem owed = paid_
                     ? MakeProblem(503, "paid_not_run", absl::StrCat(problem.detail(), remedy))
                     : MakeProblem(503, "settlement_unknown",
                                   "We do not know yet whether the payment arrived. Send the same "
                                   "request again: it cannot be charged twice.");
  owed.set_fields_json(json::Write(json::Object{{"jobId", job_id()}}));
  return owed;
}

absl::Duration Attempt::QueueTimeout() const {
  if (paid_ || !held_.has_start_within()) return settings_.queue_timeout;
  return std::min(settings_.queue_timeout, rpc::FromProto(held_.start_within()));
}

}  // namespace tollbox::gateway
