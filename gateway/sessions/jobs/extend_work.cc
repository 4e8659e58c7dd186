#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "gateway/sessions/jobs/session_work.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

// A paused session is extended where it lies.
class ExtendWork final : public SessionWork {
 public:
  using SessionWork::SessionWork;

  bool IsIdempotent() const override { return true; }

  Task<Answer<Readiness>> Reserve(const Assignment& assignment) override {
    return SessionClient::UntilSettled([this, &assignment] { return TryReserve(assignment); });
  }

 private:
  Task<Answer<Readiness>> TryReserve(const Assignment& assignment) {
    sandbox::v1::ReserveSessionRequest request;
    request.set_reservation_id(assignment.job_id);
    Answer<> reserved;
    if (MayExpire()) reserved = co_await client_.Reserve(placed(), request);
    CO_RETURN_IF_REFUSED(MayExpire() ? reserved : CheckOpen(placed()));
    co_return Readiness::kReady;
  }

  // One that waits for its pause at expiry is safe already, and more time rescues it.
  bool MayExpire() {
    return CheckActive(placed()) && placed().sandbox_plan() == session::v1::SANDBOX_PLAN_KEEP;
  }

  Task<Answer<>> Examine(const Request& request) override {
    CO_RETURN_IF_REFUSED(CheckOpen(placed()));
    const std::string& size = placed().terms().size();
    if (request.call.session.size.empty() && size != operations::kSmallSize) {
      co_return Refuse(
          ProblemKind::kInvalid, "invalid_request",
          absl::StrCat("A ", size, " session's time has its own price. Send its token."));
    }
    const absl::Duration room = operations::kLongestSession - rpc::FromProto(placed().time_left());
    if (operations::TimeBought(request.call) <= room) co_return {};
    // Not a 400, which would keep a repeat from the reply of the extension that filled the day.
    co_return Refuse(
        ProblemKind::kConflict, "conflict",
        absl::StrCat("A session may have at most a day left. Ask for a ttlSeconds of at most ",
                     absl::ToInt64Seconds(room), ", or extend it later."));
  }

  Task<Answer<job::v1::Outcome>> Perform(const Assignment& assignment) override {
    session::v1::ExtendSessionRequest request;
    request.set_session_id(placed().id());
    request.set_job_id(assignment.job_id);
    *request.mutable_ttl() = rpc::ToProto(operations::TimeBought(assignment.request.call));
    auto extended =
        co_await client_.services().iam.Ask<session::v1::ExtendSessionResponse>(request);
    CO_RETURN_IF_REFUSED(extended);
    placed() = extended->session();
    // Until the sandbox has had its new time, only the reservation keeps it.
    if (co_await client_.Reconcile(placed())) co_await Cancel(assignment);
    CO_RETURN_IF_REFUSED(CheckOpen(placed()));
    co_return job::v1::Outcome();
  }
};

}  // namespace

std::shared_ptr<Work> MakeExtension(Target target) {
  return std::make_shared<ExtendWork>(std::move(target));
}

}  // namespace tollbox::gateway
