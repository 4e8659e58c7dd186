#include "gateway/pipeline/attempt.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "common/async/when.h"
#include "common/rpc/time.h"
#include "gateway/overload/reply_memory.h"
#include "gateway/pipeline/refusals/strangers.h"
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
// How long a job that has no lease to go by waits for the ledger.
constexpr absl::Duration kLedgerPatience = absl::Seconds(10);

JobTerms TermsOf(const Request& request, const Work& work, const Outlook& outlook,
                 const payment::v1::Held& held, const Settings& settings) {
  const bool can_be_seen =
      outlook.network || (request.operation->captures_first && !request.job.dry_run());
  JobTerms terms{.pays_first = can_be_seen || settings.capture_first || held.capture_first(),
                 .has_effects = can_be_seen && !work.IsIdempotent()};
  // Its output is delivered as it runs.
  if (request.feed) terms.pays_first = true;
  if (held.payment().amount() == 0) {
    terms.funding = request.idempotency_key.empty() ? Funding::kFree : Funding::kFreeWithKey;
  }
  if (held.stage() == payment::v1::STAGE_UNSPECIFIED) terms.funding = Funding::kUnclaimed;
  return terms;
}

Stage StageOf(const payment::v1::Held& held) {
  Stage stage{.started = held.started()};
  if (held.stage() == payment::v1::STAGE_CAPTURING) stage.money = Money::kCapturing;
  if (held.stage() == payment::v1::STAGE_PAID) stage.money = Money::kPaid;
  if (held.stage() == payment::v1::STAGE_DELIVERED) stage.money = Money::kDelivered;
  const bool is_resumed = held.attempt().number() > 1 || stage.money != Money::kHeld;
  stage.progress = is_resumed ? Progress::kResumed : Progress::kNoResult;
  return stage;
}

// A receipt under the job's own id would say that its price is owed. This id follows from that one,
// so the ledger gives a repeat the first receipt. It has the form of a random UUID.
std::string IdOfRejection(const std::string& job_id) {
  const std::string hex = absl::BytesToHexString(crypto::Sha256({"rejection of ", job_id}));
  return absl::StrCat(hex.substr(0, 8), "-", hex.substr(8, 4), "-4", hex.substr(12, 3), "-8",
                      hex.substr(15, 3), "-", hex.substr(18, 12));
}

// What the caller is told of a job that a retry will collect.
Problem Owed(Ending ending, const Problem& cause, const std::string& job_id) {
  // The rail refused us, so it is known that nothing moved.
  if (ending == Ending::kSettlementUnknown && cause.code() == "settlement_unavailable")
    return cause;
  Problem owed = MakeProblem(ProblemKind::kUnavailable, "settlement_unknown",
                             "We do not know yet whether the payment arrived. Send the same "
                             "request again: it cannot be charged twice.");
  if (ending == Ending::kPaidNotRun) {
    owed.set_code("paid_not_run");
    owed.set_detail(cause.detail() +
                    " This job is paid for, and its result is owed to you: send the same request "
                    "again.");
  } else if (ending == Ending::kResultPending) {
    owed.set_code("result_pending");
    owed.set_detail(cause.detail() +
                    " This job may have started. Send the same request again: it will not run "
                    "twice, and you get its result or whatever it cost.");
  }
  json::Value fields;
  // No retry helps until its owner resumes the session, so that is what they must hear.
  if (cause.code() == "session_paused" || cause.code() == "session_rolled_back") {
    owed = cause;
    owed.set_detail(cause.detail() +
                    " Then send the same request again: it cannot be charged twice.");
    fields = json::Parse(cause.fields_json()).value_or(nullptr);
  }
  fields.Set("jobId", job_id);
  owed.set_fields_json(json::Write(fields));
  return owed;
}

}  // namespace

payment::v1::Held UnclaimedHold(std::string job_id, std::string_view protocol) {
  payment::v1::Held held;
  held.mutable_attempt()->set_job_id(std::move(job_id));
  held.mutable_attempt()->set_number(1);
  held.mutable_payment()->set_protocol(protocol);
  return held;
}

Attempt::Attempt(const Shared& shared, const Request& request, Work& work, Outlook outlook,
                 const payment::v1::Purchase& purchase, payment::v1::Held held)
    : shared_(shared),
      request_(request),
      work_(work),
      outlook_(std::move(outlook)),
      purchase_(purchase),
      held_(std::move(held)),
      terms_(TermsOf(request, work, outlook_, held_, shared.settings)),
      stage_(StageOf(held_)) {
  // A job that is part of another is free, and comes with that one's payer.
  if (!held_.payer().empty()) caller_.set_payer(held_.payer());
  if (held_.has_lease()) {
    lease_ =
        std::make_shared<Lease>(services_.payment, shared.scope, held_, request.origin.hung_up);
  }
}

Task<Answer<Reply>> Attempt::Finish() {
  for (Step step{}; (step = NextStep(stage_, terms_)) != Step::kDeliver;) {
    Answer<> taken = co_await shared_.metrics.Time(step, Take(step));
    if (!taken) co_return std::unexpected(co_await Abandon(std::move(taken.error())));
  }
  Answer<Reply> reply = co_await Deliver();
  if (!reply) co_return std::unexpected(co_await Abandon(std::move(reply.error())));
  co_return reply;
}

Task<Answer<>> Attempt::Take(Step step) {
  // clang-format off
  switch (step) {
    case Step::kRecall: return Recall();
    case Step::kAdmit: return Admit();
    case Step::kAuthorize: return Authorize();
    case Step::kReserve: return Reserve();
    case Step::kCapture: return Capture();
    case Step::kMarkStarted: return MarkStarted();
    case Step::kRun: return Run();
    case Step::kRecover: return Recover();
    case Step::kWaive: return Waive();
    case Step::kAppend: return Append();
    case Step::kHold: case Step::kDeliver: break;
  }
  // clang-format on
  std::unreachable();
}

Task<Answer<>> Attempt::Recall() {
  ledger::v1::GetJobRequest request;
  request.set_job_id(job_id());
  ReplyMemory& memory = ReplyMemoryOf(request_.origin);
  CO_RETURN_IF_REFUSED(co_await memory.ReserveStored(caller_, request_.job));
  auto found =
      co_await services_.ledger.client().Call<ledger::v1::GetJobResponse>(request, kCallTimeout);
  memory.Found(found.ok() ? found->job().result().reply_json() : std::string_view());
  if (found.ok()) {
    replayed_ = true;
    co_return KeepResult(std::move(*found->mutable_job()), Progress::kRecalled);
  }
  if (!absl::IsNotFound(found.status()) || stage_.money == Money::kDelivered) {
    co_return std::unexpected(services_.ledger.Broken(request, found.status()));
  }
  stage_.progress = Progress::kNoResult;
  co_return {};
}

Task<Answer<>> Attempt::Admit() {
  if (outlook_.obstacle) co_return std::unexpected(*outlook_.obstacle);
  CO_RETURN_IF_REFUSED(co_await work_.Place(request_, caller_));
  CO_RETURN_IF_REFUSED(co_await ReserveOutput());
  // Under a pause or a block no code starts, even if it is paid for and so is not authorized again.
  if (stage_.money != Money::kHeld) {
    CO_RETURN_IF_REFUSED(co_await services_.enforcer->Screen(caller_, request_.operation->name));
  }
  stage_.progress = Progress::kAdmitted;
  co_return {};
}

Task<Answer<>> Attempt::ReserveOutput() {
  return ReplyMemoryOf(request_.origin)
      .ReserveOutput(caller_, request_.job, terms_.has_effects, QueueTimeout());
}

Task<Answer<>> Attempt::Authorize() {
  iam::v1::AuthorizeRequest request;
  request.set_job_id(job_id());
  request.set_attempt(held_.attempt().number());
  *request.mutable_caller() = caller_;
  request.set_operation(request_.operation->name);
  operations::Call call = request_.call;
  call.session = work_.session();
  request.set_arguments_json(
      json::Write(operations::PolicyArguments(*request_.operation, call, request_.job)));
  request.set_dry_run(request_.job.dry_run());
  request.set_amount(held_.payment().amount());
  auto response = co_await services_.iam.Ask<iam::v1::AuthorizeResponse>(request);
  const bool has_run = stage_.progress == Progress::kRecalled;
  if (response && response->has_allowed()) {
    *held_.mutable_decision() = response->allowed();
    stage_.progress = has_run ? Progress::kStored : Progress::kAuthorized;
    co_return {};
  }
  // The count may have been taken before the answer was lost.
  if (!response && !has_run) co_await CancelAuthorization();
  co_return std::unexpected(co_await shared_.refusals.Record(
      {request_.origin.request_id, caller_, request.operation(), job_id(),
       response ? response->grounds() : job::v1::Decision()},
      response ? response->refusal() : response.error()));
}

Task<Answer<>> Attempt::Reserve() {
  const Answer<Readiness> readiness = co_await work_.Reserve(Assign());
  CO_RETURN_IF_REFUSED(readiness);
  stage_.progress = *readiness == Readiness::kReady ? Progress::kReserved : Progress::kNotRunnable;
  // The queue can take long enough for the operator to step in.
  co_return watch_->Check();
}

Task<Answer<>> Attempt::Capture() {
  payment::v1::CaptureRequest request;
  *request.mutable_attempt() = held_.attempt();
  *request.mutable_purchase() = purchase_;
  *request.mutable_decision() = held_.decision();
  *request.mutable_headers() = PaymentHeaders(request_.origin.headers);
  stage_.money = std::max(stage_.money, Money::kCapturing);
  auto response =
      co_await services_.payment.Ask<payment::v1::CaptureResponse>(request, kCaptureTimeout);
  CO_RETURN_IF_REFUSED(response);
  if (!response->has_paid()) co_return std::unexpected(response->refusal());
  *held_.mutable_reply_headers() = response->paid().reply_headers();
  held_.set_reference(response->paid().reference());
  stage_.money = Money::kPaid;
  if (stage_.progress >= Progress::kRecalled) stage_.progress = Progress::kSettled;
  co_return {};
}

Task<Answer<>> Attempt::MarkStarted() {
  payment::v1::MarkStartedRequest request;
  *request.mutable_attempt() = held_.attempt();
  auto response = co_await services_.payment.Ask<payment::v1::MarkStartedResponse>(request);
  CO_RETURN_IF_REFUSED(response);
  // If this attempt was not the one to be marked, another may have been.
  stage_.started = true;
  if (response->marked()) co_return {};
  co_return Refuse(ProblemKind::kUnavailable, "unavailable", "This attempt took too long.");
}

Task<Answer<>> Attempt::Run() {
  const Assignment assignment = Assign();
  // The capture, too, can take long enough for the operator to step in.
  if (Answer<> allowed = watch_->Check(); !allowed) {
    stage_.started = false;
    co_return allowed;
  }
  Answer<job::v1::Outcome> outcome = co_await work_.Run(assignment);
  stage_.started = terms_.has_effects && stage_.progress == Progress::kReserved &&
                   (outcome || work_.MayHaveStarted());
  if (outcome) {
    KeepOutcome(*std::move(outcome));
    co_return {};
  }
  // The reservation is spent, whatever went wrong.
  stage_.progress = stage_.started ? Progress::kNoResult : Progress::kAuthorized;
  if (stage_.started) co_return {};
  // To the executor's caller, a job that was halted in the queue looks like a fault.
  if (!IsCallersFault(outcome.error())) CO_RETURN_IF_REFUSED(watch_->Check());
  co_return std::unexpected(std::move(outcome.error()));
}

Task<Answer<>> Attempt::Recover() {
  CO_RETURN_IF_REFUSED(co_await ReserveOutput());
  Answer<job::v1::Outcome> outcome;
  if (Answer<> placed = co_await work_.Place(request_, caller_); placed) {
    outcome = co_await work_.Recover(Assign());
  } else {
    outcome = std::unexpected(std::move(placed.error()));
  }
  // Neither its session nor its command will turn up later.
  if (!outcome && KindOf(outcome.error()) == ProblemKind::kNotFound) {
    co_return std::unexpected(ResultLost());
  }
  CO_RETURN_IF_REFUSED(outcome);
  KeepOutcome(*std::move(outcome));
  co_return {};
}

Task<Answer<>> Attempt::Waive() {
  co_await WhenAll(CancelAuthorization(), lease_->Release(/*never_started=*/true));
  lease_ = nullptr;
  CO_RETURN_IF_REFUSED(strangers::TakeRejection(request_));
  const job::v1::Decision decision = held_.decision();
  held_ = UnclaimedHold(IdOfRejection(job_id()), "none");
  *held_.mutable_decision() = decision;
  terms_.funding = Funding::kUnclaimed;
  co_return {};
}

Task<Answer<>> Attempt::Append() {
  CO_RETURN_IF_REFUSED(co_await ReplyMemoryOf(request_.origin).ReserveReply(caller_, outcome_));
  const operations::Operation& operation = *request_.operation;
  const job::v1::Outcome outcome = std::move(outcome_);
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
  json::Value reply = operation.render(call, request_.job, outcome);
  if (!request_.warnings.empty()) {
    reply.Set("warnings", json::Array(request_.warnings.begin(), request_.warnings.end()));
  }
  result.set_reply_json(json::Canonical(std::exchange(reply, nullptr)));

  ledger::v1::Receipt& receipt = *request.mutable_receipt();
  receipt.set_operation(operation.name);
  receipt.set_dry_run(request_.job.dry_run());
  *receipt.mutable_decision() = held_.decision();
  receipt.set_exit_code(outcome.exit_code());
  receipt.set_limit_exceeded(outcome.limit_exceeded());
  *receipt.mutable_isolation() = outcome.isolation();
  *receipt.mutable_payment() = held_.payment();
  const std::string session_id = operation.in_session ? call.session.id : "";
  receipt.set_request_digest(tlog::SaltedDigest(
      result.salt(), tlog::CanonicalRequest(operation.name, request_.sent, session_id)));
  receipt.set_reply_digest(tlog::SaltedDigest(result.salt(), result.reply_json()));

  // Giving up would throw the run away, so a ledger that is restarting is waited for.
  const absl::Duration patience = lease_ ? rpc::FromProto(held_.lease()) : kLedgerPatience;
  const absl::Time give_up = absl::Now() + patience;
  auto appended = co_await services_.ledger.Ask<ledger::v1::AppendJobResponse>(request);
  while (!appended && absl::Now() < give_up) {
    co_await Sleep(patience / 20);
    appended = co_await services_.ledger.Ask<ledger::v1::AppendJobResponse>(request);
  }
  if (!appended) ReplyMemoryOf(request_.origin).StoreFailed();
  CO_RETURN_IF_REFUSED(appended);
  // If another attempt got there first, its result is the only one.
  replayed_ = appended->repeated();
  co_return KeepResult(std::move(*appended->mutable_job()), Progress::kStored);
}

Task<Answer<Reply>> Attempt::Deliver() {
  Answer<json::Object> secrets;
  if (request_.issue_secrets) secrets = co_await request_.issue_secrets(request_, job_id());
  CO_RETURN_IF_REFUSED(secrets);
  co_return Reply{.job_id = job_id(),
                  .proof_hash = crypto::ToHex(stored_.proof_hash()),
                  .proof_salt = crypto::ToHex(stored_.result().salt()),
                  .payment_protocol = stored_.payment_protocol(),
                  .charged = held_.payment().amount() > 0,
                  .replayed = replayed_,
                  .result = std::move(*stored_.mutable_result()->mutable_reply_json()),
                  .payment = held_.payment(),
                  .reference = held_.reference(),
                  .private_fields = *std::move(secrets),
                  .headers = ReplyHeaders(),
                  .lease = std::move(lease_)};
}

Task<Problem> Attempt::Abandon(Problem cause) {
  if (stage_.progress == Progress::kReserved) co_await work_.Cancel(Assign());
  // A job whose capture has begun may yet run without being authorized again, so it still counts.
  if (stage_.money == Money::kHeld && stage_.progress >= Progress::kAuthorized &&
      stage_.progress <= Progress::kNotRunnable) {
    co_await CancelAuthorization();
  }
  Ending ending = EndingOf(stage_, terms_, KindOf(cause));
  if (ending == Ending::kResultLost && terms_.funding < Funding::kFreeWithKey) {
    // There is no money to give back, and no repeat to tell.
    cause = ResultLost();
    ending = Ending::kRefused;
  } else if (ending == Ending::kResultLost || ending == Ending::kCannotRun) {
    cause = co_await Refund(ending, std::move(cause));
    const bool is_recorded = KindOf(cause) == ProblemKind::kGone;
    ending = is_recorded ? Ending::kRefused : EndingOf(stage_, terms_, KindOf(cause));
  }
  if (lease_) co_await lease_->Release(/*never_started=*/!stage_.started);
  co_return ending == Ending::kRefused ? cause : Owed(ending, cause, job_id());
}

Task<Problem> Attempt::Refund(Ending ending, Problem cause) const {
  const bool is_lost = ending == Ending::kResultLost;
  payment::v1::RefundRequest request;
  request.set_job_id(job_id());
  request.set_attempt(held_.attempt().number());
  request.set_reason(is_lost ? payment::v1::REFUND_REASON_RESULT_LOST
                             : payment::v1::REFUND_REASON_CANNOT_RUN);
  auto response = co_await services_.payment.Ask<payment::v1::RefundResponse>(request);
  Problem answer = response ? response->answer() : response.error();
  if (!is_lost) answer.set_detail(absl::StrCat(cause.detail(), " ", answer.detail()));
  co_return answer;
}

Task<> Attempt::CancelAuthorization() const {
  iam::v1::CancelAuthorizationRequest request;
  request.set_job_id(job_id());
  request.set_attempt(held_.attempt().number());
  static_cast<void>(co_await services_.iam.Ask<iam::v1::CancelAuthorizationResponse>(request));
}

Assignment Attempt::Assign() {
  if (!watch_) watch_ = services_.enforcer->Begin(job_id(), caller_, request_.operation->name);
  return {.request = request_,
          .job_id = job_id(),
          .attempt = held_.attempt().number(),
          .caller = caller_,
          // Code that is expected to be rejected has not been paid for.
          .network = outlook_.network && stage_.progress != Progress::kNotRunnable,
          .queue_timeout = QueueTimeout(),
          .reply_headers = ReplyHeaders(),
          .watch = *watch_};
}

absl::Duration Attempt::QueueTimeout() const {
  const absl::Duration usual = shared_.settings.queue_timeout;
  if (stage_.money >= Money::kPaid || !held_.has_start_within()) return usual;
  const absl::Duration left = held_at_ + rpc::FromProto(held_.start_within()) - absl::Now();
  return std::clamp(left, absl::ZeroDuration(), usual);
}

void Attempt::KeepOutcome(job::v1::Outcome outcome) {
  outcome_ = std::move(outcome);
  stage_.progress = outcome_.rejected() ? Progress::kRejected : Progress::kRan;
  watch_ = nullptr;
}

Answer<> Attempt::KeepResult(ledger::v1::StoredJob stored, Progress progress) {
  stored_ = std::move(stored);
  stage_.progress = progress;
  if (stored_.has_result()) return {};
  return Refuse(ProblemKind::kGone, "result_expired",
                "This job's result has expired. To run it again, send a new payment and a new "
                "Idempotency-Key.");
}

Headers Attempt::ReplyHeaders() const {
  Headers headers;
  for (const auto& header : held_.reply_headers()) {
    headers.emplace_back(header.name(), header.value());
  }
  return headers;
}

}  // namespace tollbox::gateway
