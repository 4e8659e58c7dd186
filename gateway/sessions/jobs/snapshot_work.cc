#include <absl/strings/escaping.h>

#include "gateway/sessions/jobs/session_work.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace session::v1;

// The files are copied before the payment is captured, so that a copy that fails costs nothing.
// The snapshot can be found only afterwards.
class SnapshotWork final : public SessionWork {
 public:
  using SessionWork::SessionWork;

  bool IsIdempotent() const override { return true; }

  Task<Answer<Readiness>> Reserve(const Assignment& assignment) override {
    BeginSnapshotRequest request;
    request.set_session_id(placed().id());
    request.set_job_id(assignment.job_id);
    request.set_name(assignment.request.call.arguments["name"].Text());
    request.set_bytes(
        std::min(operations::BytesBought(assignment.request.call), placed().terms().room_bytes()));
    *request.mutable_quotas() = client_.archives().quotas();
    auto begun = co_await client_.services().iam.Ask<BeginSnapshotResponse>(request);
    CO_RETURN_IF_REFUSED(begun);
    if (begun->has_refusal()) co_return std::unexpected(begun->refusal());
    snapshot_ = begun->snapshot();
    if (!snapshot_.digest().empty()) co_return Readiness::kReady;
    const Answer<> copied = co_await client_.Use(placed(), [&] { return Copy(request.bytes()); });
    if (!copied) co_await Cancel(assignment);
    co_return copied.transform([] { return Readiness::kReady; });
  }

  // If this is lost, its room lapses.
  Task<> Cancel(const Assignment&) override {
    if (!snapshot_.digest().empty()) co_return;
    DeleteSnapshotRequest request;
    request.set_snapshot_id(snapshot_.id());
    static_cast<void>(co_await client_.services().iam.Ask<DeleteSnapshotResponse>(request));
  }

 private:
  Task<Answer<>> Examine(const Request& request) override {
    CO_RETURN_IF_REFUSED(co_await SessionWork::Examine(request));
    co_return co_await client_.archives().Check();
  }

  Task<Answer<>> Copy(int64_t max_bytes) {
    sandbox::v1::PackFilesRequest request;
    *request.mutable_sandbox() = NameOf(placed());
    request.set_max_bytes(max_bytes);
    crypto::Sha256Stream whole;
    auto packed = co_await client_.archives().Pack(client_.ExecutorOf(placed()), request,
                                                   {.holder = snapshot_.id()}, &whole);
    if (!packed.ok())
      co_return std::unexpected(co_await client_.Explain(placed(), request, packed.status()));
    commit_.set_snapshot_id(snapshot_.id());
    commit_.set_digest("sha256:" + absl::BytesToHexString(whole.Finish()));
    *commit_.mutable_manifest() = std::move(packed->manifest);
    co_return {};
  }

  Task<Answer<job::v1::Outcome>> Perform(const Assignment&) override {
    if (snapshot_.digest().empty()) {
      auto committed = co_await client_.services().iam.Ask<CommitSnapshotResponse>(commit_);
      CO_RETURN_IF_REFUSED(committed);
      if (!committed->has_snapshot()) {
        co_return Refuse(ProblemKind::kUnavailable, "unavailable", "This snapshot took too long.");
      }
      snapshot_ = committed->snapshot();
    }
    co_return OutcomeOf(json::Object{{"snapshotId", snapshot_.id()},
                                     {"digest", snapshot_.digest()},
                                     {"bytes", snapshot_.bytes()},
                                     {"expiresAt", TimeText(snapshot_.expire_time())}});
  }

  Snapshot snapshot_;
  CommitSnapshotRequest commit_;
};

}  // namespace

std::shared_ptr<Work> MakeSnapshot(Target target) {
  return std::make_shared<SnapshotWork>(std::move(target));
}

}  // namespace tollbox::gateway
