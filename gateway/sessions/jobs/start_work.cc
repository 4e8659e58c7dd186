#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "gateway/pipeline/one_shot.h"
#include "gateway/sessions/client/reconcile.h"
#include "gateway/sessions/client/snapshots.h"
#include "gateway/sessions/jobs/session_work.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace session::v1;

Terms TermsOf(const Request& request) {
  const json::Value& arguments = request.call.arguments;
  Terms terms;
  terms.set_size(arguments["size"].IsNull() ? operations::kSmallSize : arguments["size"].Text());
  *terms.mutable_limits() = request.job.limits();
  terms.set_files_apart(terms.size() != operations::kSmallSize);
  *terms.mutable_environment() = request.job.command().environment();
  if (const json::Object* metadata = arguments["metadata"].AsObject()) {
    for (const auto& [name, value] : *metadata) {
      if (!value.IsNull()) (*terms.mutable_metadata())[name] = value.Text();
    }
  }
  terms.set_forbid_network(request.job.command().forbid_network());
  terms.set_pause_on_expiry(arguments["onExpiry"] == "pause");
  // A tar has its headers, and a small session has that much in each of its folders.
  terms.set_room_bytes(2 * terms.limits().disk_bytes());
  return terms;
}

Answer<> CheckSize(const Terms& terms, const job::v1::Limits& granted,
                   const executor::v1::DescribeSandboxesResponse& offer) {
  if (!terms.files_apart()) return {};
  const job::v1::Limits& limits = terms.limits();
  const auto exceeds = [](int64_t asked, int64_t most) { return most > 0 && asked > most; };
  std::string_view limiter;
  if (exceeds(limits.memory_bytes() + (offer.has_disks() ? 0 : limits.disk_bytes()),
              offer.largest_session_bytes())) {
    limiter = "this server can hold";
  }
  if (exceeds(limits.memory_bytes(), granted.memory_bytes()) ||
      exceeds(limits.disk_bytes(), granted.disk_bytes()) ||
      exceeds(limits.processes(), granted.processes())) {
    limiter = "this key's limits allow";
  }
  if (limiter.empty()) return {};
  return Refuse(
      ProblemKind::kInvalid, "invalid_request",
      absl::StrCat("size ", terms.size(), " is more than ", limiter, ". Choose a smaller one."));
}

std::unexpected<Problem> SnapshotDoesNotFit() {
  return Refuse(ProblemKind::kInvalid, "invalid_request",
                "snapshot does not fit in a session of this size. Choose a larger size.");
}

Answer<> CheckOwnEpoch(const Session& session, const Assignment& assignment) {
  if (session.epoch() <= assignment.attempt) return {};
  return Refuse(ProblemKind::kUnavailable, "in_progress",
                "A repeat of this request is starting the session. Send it again shortly.");
}

// The sandbox is up, with its files, before the payment is captured, and its time starts after.
// Attempts at one job may overlap. Each uses its number as the epoch, so an older one can neither
// change the session nor close its sandbox.
class StartWork final : public Work {
 public:
  StartWork(const SessionClient& client, const Sandboxes& sandboxes, SdkOptions sdk)
      : client_(client),
        services_(client.services()),
        sandboxes_(sandboxes),
        sdk_(std::move(sdk)) {}

  bool IsIdempotent() const override { return true; }
  operations::SessionFacts session() const override { return FactsOf(session_); }

  Task<Outlook> Foresee(const Request& request) override {
    Outlook outlook = co_await sandboxes_.OutlookFor(request.caller, request.job);
    if (outlook.obstacle) co_return outlook;
    if (Answer<> possible = co_await Check(request); !possible)
      outlook.obstacle = std::move(possible.error());
    co_return outlook;
  }

  Task<Answer<>> Place(const Request& request, job::v1::Caller& caller) override {
    if (!snapshot_) CO_RETURN_IF_REFUSED(co_await FindSource(request, caller));
    const std::string& image = request.job.command().image();
    session_.set_image(!image.empty() ? image : snapshot_ ? snapshot_->image() : "default");
    co_return {};
  }

  Task<Answer<Readiness>> Reserve(const Assignment& assignment) override {
    const Answer<AdmitSessionResponse> admitted = co_await Admit(assignment);
    CO_RETURN_IF_REFUSED(admitted);
    session_ = admitted->session();
    // An earlier attempt has made it, and its caller may be using it.
    if (session_.state() != STATE_STARTING) co_return Readiness::kReady;
    *session_.mutable_owner() = assignment.caller;
    placement_.set_epoch(session_.epoch());
    // An earlier attempt's sandbox would otherwise keep its place for minutes.
    placement_.set_executor(session_.executor());
    auto placed = co_await client_.Place(session_, admitted->manifest(), assignment.queue_timeout,
                                         placement_);
    if (placed.ok()) {
      *session_.mutable_isolation() = *std::move(placed);
      co_return Readiness::kReady;
    }
    co_await Cancel(assignment);
    if (IsStoreFailure(placed.status())) co_return std::unexpected(StoreUnavailable());
    if (absl::IsOutOfRange(placed.status())) co_return SnapshotDoesNotFit();
    co_return std::unexpected(
        ExecutorProblem(services_.executor, sandbox::v1::OpenSessionRequest(), placed.status()));
  }

  // If this is lost, the place and the sandbox lapse in minutes.
  Task<> Cancel(const Assignment& assignment) override {
    if (session_.state() != STATE_STARTING) co_return;
    AbandonSessionRequest request;
    request.set_session_id(assignment.job_id);
    *request.mutable_placement() = placement_;
    if (placement_.instance().empty()) request.mutable_placement()->clear_executor();
    auto abandoned = co_await services_.iam.Ask<AbandonSessionResponse>(request);
    if (abandoned) co_await client_.Reconcile(*abandoned->mutable_session());
  }

  Task<Answer<job::v1::Outcome>> Run(const Assignment& assignment) override {
    if (session_.state() == STATE_STARTING) CO_RETURN_IF_REFUSED(co_await Activate(assignment));
    // Its key may have gone while the payment was captured, and a dead session is no result.
    CO_RETURN_IF_REFUSED(CheckOpen(session_));
    json::Object reply;
    if (snapshot_) {
      reply.emplace_back("snapshot", json::Object{{"snapshotId", snapshot_->id()},
                                                  {"digest", snapshot_->digest()}});
    }
    job::v1::Outcome outcome = OutcomeOf(std::move(reply));
    *outcome.mutable_isolation() = session_.isolation();
    co_return outcome;
  }

 private:
  // All that can be told before an offer of payment.
  Task<Answer<>> Check(const Request& request) {
    Answer<Sandboxes::Description> offer = co_await sandboxes_.Describe(request.caller);
    CO_RETURN_IF_REFUSED(offer);
    CO_RETURN_IF_REFUSED(CheckSize(TermsOf(request), request.caller.ceilings(), **offer));
    if (!request.caller.key_id().empty())
      CO_RETURN_IF_REFUSED(co_await FindSource(request, request.caller));
    co_return co_await client_.archives().Check();
  }

  Task<Answer<>> FindSource(const Request& request, const job::v1::Caller& caller) {
    const std::string* const id = request.call.arguments["snapshot"].AsString();
    if (id == nullptr) co_return {};
    Answer<Snapshot> found = co_await FindSnapshot(services_.iam, {.owner = caller}, *id);
    CO_RETURN_IF_REFUSED(found);
    if (found->bytes() > TermsOf(request).room_bytes()) co_return SnapshotDoesNotFit();
    snapshot_ = *std::move(found);
    co_return {};
  }

  Task<Answer<AdmitSessionResponse>> Admit(const Assignment& assignment) const {
    AdmitSessionRequest request;
    request.set_session_id(assignment.job_id);
    request.set_epoch(assignment.attempt);
    *request.mutable_caller() = assignment.caller;
    request.set_label(assignment.request.call.arguments["wallet_address"].Text());
    request.set_image(session_.image());
    *request.mutable_terms() = TermsOf(assignment.request);
    *request.mutable_terms()->mutable_sdk() = sdk_;
    if (snapshot_) request.set_snapshot_id(snapshot_->id());
    *request.mutable_quotas() = client_.archives().quotas();
    auto admitted = co_await services_.iam.Ask<AdmitSessionResponse>(request);
    CO_RETURN_IF_REFUSED(admitted);
    if (admitted->has_refusal()) co_return std::unexpected(admitted->refusal());
    const Session& session = admitted->session();
    CO_RETURN_IF_REFUSED(session.state() == STATE_STARTING ? CheckOwnEpoch(session, assignment)
                                                           : CheckOpen(session));
    co_return admitted;
  }

  Task<Answer<>> Activate(const Assignment& assignment) {
    ActivateSessionRequest request;
    request.set_session_id(assignment.job_id);
    *request.mutable_placement() = placement_;
    *request.mutable_isolation() = session_.isolation();
    *request.mutable_ttl() = rpc::ToProto(operations::TimeBought(assignment.request.call));
    if (sdk_.has_timeout()) *request.mutable_timeout() = sdk_.timeout();
    auto activated = co_await services_.iam.Ask<ActivateSessionResponse>(request);
    CO_RETURN_IF_REFUSED(activated);
    session_ = activated->session();
    if (session_.state() == STATE_STARTING)
      CO_RETURN_IF_REFUSED(CheckOwnEpoch(session_, assignment));
    // Second, so that the sandbox outlasts the record, and an expiry is never taken for a loss.
    co_await client_.Reconcile(session_);
    co_return {};
  }

  const SessionClient& client_;
  const Services& services_;
  const Sandboxes& sandboxes_;
  const SdkOptions sdk_;
  std::optional<Snapshot> snapshot_;
  Placement placement_;
  Session session_;
};

}  // namespace

std::shared_ptr<Work> MakeStart(const SessionClient& client, const Sandboxes& sandboxes,
                                SdkOptions sdk) {
  return std::make_shared<StartWork>(client, sandboxes, std::move(sdk));
}

Task<Answer<json::Object>> IssueSessionToken(const Service& iam, const Request&,
                                             std::string job_id) {
  IssueTokenRequest request;
  request.set_session_id(std::move(job_id));
  auto issued = co_await iam.Ask<IssueTokenResponse>(request);
  CO_RETURN_IF_REFUSED(issued);
  co_return json::Object{{"sessionToken", issued->token()}};
}

}  // namespace tollbox::gateway
