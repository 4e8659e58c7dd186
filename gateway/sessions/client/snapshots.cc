#include "gateway/sessions/client/snapshots.h"

#include "libs/text/text.h"

namespace tollbox::gateway {
namespace {

Task<Answer<std::vector<Snapshot>>> SearchSnapshots(const Service& iam, SnapshotScope scope,
                                                    std::string id) {
  session::v1::FindSnapshotsRequest request;
  *request.mutable_owner() = std::move(scope.owner);
  request.set_session_id(std::move(scope.session_id));
  request.set_snapshot_id(text::ToValidUtf8(id));
  auto found = co_await iam.Ask<session::v1::FindSnapshotsResponse>(request);
  CO_RETURN_IF_REFUSED(found);
  co_return std::vector<Snapshot>(std::from_range, found->snapshots());
}

}  // namespace

Task<Answer<std::vector<Snapshot>>> ListSnapshots(const Service& iam, SnapshotScope scope) {
  return SearchSnapshots(iam, std::move(scope), "");
}

Task<Answer<Snapshot>> FindSnapshot(const Service& iam, SnapshotScope scope, std::string id) {
  Answer<std::vector<Snapshot>> found;
  if (!id.empty()) found = co_await SearchSnapshots(iam, std::move(scope), std::move(id));
  CO_RETURN_IF_REFUSED(found);
  if (!found->empty()) co_return std::move(found->front());
  co_return Refuse(
      ProblemKind::kNotFound, "not_found",
      "There is no such snapshot of yours. It may have expired: GET /snapshots lists them.");
}

}  // namespace tollbox::gateway
