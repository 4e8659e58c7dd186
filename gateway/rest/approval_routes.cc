#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/time_util.h>

#include "gateway/rest/routes.h"
#include "libs/text/text.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::gateway::rest {
namespace {

// The id cannot be guessed, so a wallet, which has no key to show, may poll with it alone.
Task<Answer<http::Response>> GetApproval(const Pipeline& pipeline, const Service& iam,
                                         http::Request received) {
  CO_RETURN_IF_REFUSED(co_await pipeline.Identify(received.origin));
  iam::v1::GetApprovalRequest request;
  request.set_approval_id(text::ToValidUtf8(received.parameter));
  const auto found =
      co_await iam.client().Call<iam::v1::GetApprovalResponse>(request, kCallTimeout);
  if (absl::IsNotFound(found.status())) {
    co_return Refuse(404, "not_found",
                     "There is no such approval. Send the request again for a new approvalId.");
  }
  if (!found.ok()) co_return std::unexpected(iam.Broken(request, found.status()));

  const iam::v1::Approval& approval = found->approval();
  const std::string state = absl::AsciiStrToLower(iam::v1::ApprovalState_Name(approval.state()));
  http::Response response = http::JsonResponse(json::Object{
      {"approvalId", approval.id()},
      {"state", absl::StripPrefix(state, "approval_state_")},
      {"expiresAt", google::protobuf::util::TimeUtil::ToString(approval.expire_time())},
      {"note", approval.note().empty() ? json::Value() : approval.note()}});
  response.headers.emplace_back("cache-control", "no-store");
  co_return response;
}

}  // namespace

void AddApprovalRoutes(http::Router& router, const Pipeline& pipeline, const Services& services) {
  router.Add({"GET", "/approvals/{id}", 0,
              std::bind_front(GetApproval, std::cref(pipeline), std::cref(services.iam))});
}

}  // namespace tollbox::gateway::rest
