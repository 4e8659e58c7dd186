#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/time_util.h>

#include <map>

#include "gateway/rest/routes.h"
#include "libs/text/text.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::gateway::rest {
namespace {

Task<Answer<http::Response>> Alive(http::Request) { co_return http::TextResponse("ok\n"); }

Task<Answer<http::Response>> Ready(const Services& services, http::Request) {
  for (const auto& [service, status] : co_await services.CheckHealth()) {
    if (status.ok()) continue;
    co_return Refuse(ProblemKind::kUnavailable, "unavailable",
                     absl::StrCat("The ", service, " service is not serving. See its log."));
  }
  co_return http::TextResponse("ok\n");
}

using json::Object;

Object Describe(const executor::v1::ImageState& image) {
  const std::map<std::string, std::string> packages(image.packages().begin(),
                                                    image.packages().end());
  const std::string stage = absl::AsciiStrToLower(executor::v1::ImageStage_Name(image.stage()));
  return {{"name", image.name()},
          {"state", absl::StripPrefix(stage, "image_stage_")},
          {"progress", image.progress().empty() ? json::Value() : image.progress()},
          {"parts", json::Array(image.parts().begin(), image.parts().end())},
          {"digest", image.digest().empty() ? json::Value() : image.digest()},
          {"packages", Object(packages.begin(), packages.end())}};
}

Task<Answer<http::Response>> ListImages(const Pipeline& pipeline, http::Request request) {
  const Answer<job::v1::Caller> caller = co_await pipeline.Identify(request.origin);
  CO_RETURN_IF_REFUSED(caller);
  const Answer<Sandboxes::Description> offer = co_await pipeline.sandboxes().Describe(*caller);
  if (!offer) co_return std::unexpected(offer.error());
  json::Array images;
  for (const auto& image : (*offer)->images()) images.emplace_back(Describe(image));
  co_return http::JsonResponse(Object{{"images", std::move(images)}});
}

// The id cannot be guessed, so a wallet, which has no key to show, may poll with it alone.
Task<Answer<http::Response>> GetApproval(const Pipeline& pipeline, const Service& iam,
                                         http::Request received) {
  CO_RETURN_IF_REFUSED(co_await pipeline.Identify(received.origin));
  iam::v1::GetApprovalRequest request;
  request.set_approval_id(text::ToValidUtf8(received.parameter));
  const auto found =
      co_await iam.client().Call<iam::v1::GetApprovalResponse>(request, kCallTimeout);
  if (absl::IsNotFound(found.status())) {
    co_return Refuse(ProblemKind::kNotFound, "not_found",
                     "There is no such approval. Send the request again for a new approvalId.");
  }
  if (!found.ok()) co_return std::unexpected(iam.Broken(request, found.status()));

  const iam::v1::Approval& approval = found->approval();
  const std::string state = absl::AsciiStrToLower(iam::v1::ApprovalState_Name(approval.state()));
  co_return http::JsonResponse(json::Object{
      {"approvalId", approval.id()},
      {"state", absl::StripPrefix(state, "approval_state_")},
      {"expiresAt", google::protobuf::util::TimeUtil::ToString(approval.expire_time())},
      {"note", approval.note().empty() ? json::Value() : approval.note()}});
}

}  // namespace

void AddStatusRoutes(http::Router& router, const Pipeline& pipeline, const Services& services) {
  router.Add({"GET", "/healthz", 0, Alive});
  router.Add({"GET", "/readyz", 0, std::bind_front(Ready, std::cref(services))});
  router.Add({"GET", "/images", 0, std::bind_front(ListImages, std::cref(pipeline))});
  router.Add({"GET", "/approvals/{id}", 0,
              std::bind_front(GetApproval, std::cref(pipeline), std::cref(services.iam))});
}

}  // namespace tollbox::gateway::rest
