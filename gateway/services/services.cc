#include "gateway/services/services.h"

#include <absl/strings/str_cat.h>

#include "common/telemetry/log.h"
#include "gateway/services/enforcer.h"
#include "operations/sandbox/image_parts.h"

namespace tollbox::gateway {

Problem Service::Broken(const google::protobuf::Message& request, const absl::Status& cause) const {
  if (std::optional<Problem> about_image = operations::ImageProblem(cause)) return *about_image;
  log::Warning("a call failed", {{"request", request.GetTypeName()}, {"cause", cause}});
  if (absl::IsResourceExhausted(cause)) {
    return MakeProblem(ProblemKind::kUnavailable, "overloaded",
                       absl::StrCat("The ", name_, " service is full. Try again shortly."));
  }
  return MakeProblem(ProblemKind::kUnavailable, "unavailable",
                     absl::StrCat("The ", name_, " service did not answer. Try again shortly."));
}

Services::Services(const Settings& settings)
    : payment(settings.payment),
      iam(settings.iam),
      executor(settings.executor),
      ledger(settings.ledger),
      enforcer(std::make_unique<Enforcer>(*this)) {}

Services::~Services() = default;

Task<std::vector<Services::Health>> Services::CheckHealth() const {
  std::vector<Health> report;
  for (const Service* service : {&payment, &iam, &executor, &ledger}) {
    report.push_back({service->name(), co_await service->client().CheckHealth(absl::Seconds(2))});
  }
  co_return report;
}

}  // namespace tollbox::gateway
