#include "gateway/sessions/jobs/session_work.h"

#include <absl/strings/str_cat.h>

#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::gateway {

Task<Answer<>> SessionWork::Examine(const Request& request) {
  CO_RETURN_IF_REFUSED(co_await client_.Wake(placed()));
  const std::string& image = request.job.command().image();
  if (image.empty() || image == placed().image()) co_return {};
  co_return Refuse(
      ProblemKind::kInvalid, "invalid_request",
      absl::StrCat("image must be this session's, ", text::Quote(placed().image()),
                   ". Leave it out, or start a session with ", text::Quote(image), "."));
}

Task<Outlook> SessionWork::Foresee(const Request& request) {
  if (!found_) co_return {};
  if (!*found_) co_return {.obstacle = found_->error()};
  Answer<> examined = co_await Examine(request);
  if (examined) co_return {};
  co_return {.obstacle = std::move(examined.error())};
}

Task<Answer<>> SessionWork::CheckOffer() {
  if (!found_ || !CheckActive(placed()) || co_await client_.Reconcile(placed())) co_return {};
  if (ResumesUnasked(placed())) co_return {};
  CO_RETURN_IF_REFUSED(CheckActive(placed()));
  co_return std::unexpected(ExecutorSilent());
}

Task<Answer<>> SessionWork::Place(const Request& request, job::v1::Caller& caller) {
  if (!found_) {
    found_ = co_await client_.Find(caller, named_);
    if (*found_) CO_RETURN_IF_REFUSED(co_await Examine(request));
  }
  if (!*found_) co_return std::unexpected(found_->error());
  caller = ActingCaller(caller, placed());
  co_return {};
}

Task<Answer<Readiness>> SessionWork::Reserve(const Assignment& assignment) {
  sandbox::v1::ReserveSessionRequest request;
  request.set_reservation_id(assignment.job_id);
  if (std::optional<job::v1::Job> job = JobFor(assignment.request))
    *request.mutable_job() = *std::move(job);
  CO_RETURN_IF_REFUSED(
      co_await client_.Use(placed(), [&] { return client_.Reserve(placed(), request); }));
  co_return Readiness::kReady;
}

Task<> SessionWork::Cancel(const Assignment& assignment) {
  return client_.Release(placed(), assignment.job_id);
}

Task<Answer<job::v1::Outcome>> SessionWork::Run(const Assignment& assignment) {
  Answer<job::v1::Outcome> outcome = co_await Perform(assignment);
  if (outcome) *outcome->mutable_isolation() = placed().isolation();
  co_return outcome;
}

job::v1::Outcome OutcomeOf(const json::Value& reply) {
  job::v1::Outcome outcome;
  outcome.set_tool_output_json(json::Write(reply));
  return outcome;
}

}  // namespace tollbox::gateway
