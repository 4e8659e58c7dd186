#include "iam-svc/testing/iam_fixture.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"

namespace tollbox::iam {
namespace {

using test::FailsWith;
using test::Must;
using testing::HasSubstr;

constexpr char kPolicy[] = R"(
version: 1
default: allow
all_tools: {action: require_approval, rate_limit: 3/day}
)";

class ApprovalsTest : public IamTest {
 protected:
  ApprovalsTest() { iam_.arguments = R"({"command": "date", "env": {"A": "s3cret", "N": 0.1}})"; }

  // The id that the caller is told to poll.
  std::string Ask(const job::v1::Caller& caller) {
    const job::v1::Problem refusal =
        Must(iam_.Authorize(caller, "exec", crypto::RandomUuid())).refusal();
    EXPECT_EQ(refusal.code(), "approval_required");
    return std::string(Must(json::Parse(refusal.fields_json()))["approvalId"].Text());
  }

  absl::Status Decide(std::string_view id, bool approve = true) {
    v1::DecideApprovalRequest request;
    request.set_approval_id(id);
    request.set_approve(approve);
    request.set_note(approve ? "" : "Not today.");
    return SyncWait(iam_.access.DecideApproval(request)).status();
  }

  v1::ApprovalState StateOf(std::string_view id) {
    v1::GetApprovalRequest request;
    request.set_approval_id(id);
    const v1::Approval approval = Must(SyncWait(iam_.service.GetApproval(request))).approval();
    EXPECT_FALSE(approval.has_request());
    return approval.state();
  }

  Replica iam_{*this, {kPolicy}};
  const job::v1::Caller agent_ = WithKey("agent");
};

TEST_F(ApprovalsTest, ARequestWaitsUnderOneIdAndIsShownWithoutItsSecrets) {
  const std::string id = Ask(agent_);
  iam_.arguments = R"({"env": {"N": 0.1, "A": "s3cret"}, "command": "date"})";
  for (int repeat = 0; repeat < 5; ++repeat) EXPECT_EQ(Ask(agent_), id);
  const v1::ListApprovalsResponse list = Must(SyncWait(iam_.access.ListApprovals({})));
  ASSERT_EQ(list.approvals_size(), 1);
  EXPECT_EQ(list.approvals(0).request().arguments_json(),
            R"({"command":"date","env":{"A":"[redacted]","N":"[redacted]"}})");
}

TEST_F(ApprovalsTest, OfManyCallsAtOnceOnTwoReplicasOneRuns) {
  const std::string id = Ask(agent_);
  ASSERT_OK(Decide(id));
  Replica other(*this, {kPolicy});
  other.arguments = iam_.arguments;
  std::vector<int> statuses(16);
  AtOnce(16, [&](int i) { statuses[i] = (i % 2 == 0 ? iam_ : other).Call(agent_); });
  EXPECT_EQ(std::ranges::count(statuses, 200), 1);
  EXPECT_EQ(StateOf(id), v1::APPROVAL_STATE_USED);
  EXPECT_THAT(Decide(id), FailsWith(absl::StatusCode::kFailedPrecondition, "used"));
  EXPECT_NE(Ask(agent_), id);
}

TEST_F(ApprovalsTest, ItIsNoGoodToAnotherCallerOrForAnotherRequest) {
  ASSERT_OK(Decide(Ask(agent_)));
  for (const job::v1::Caller& other : {WithKey("agent"), WithPayer("0xab"), FromAddress("::1")}) {
    EXPECT_EQ(iam_.Call(other), 403);
  }
  EXPECT_EQ(iam_.Call(agent_, "sandbox.run"), 403);
  const std::string approved = iam_.arguments;
  for (const char* changed :
       {R"({"command": "date ", "env": {"A": "s3cret", "N": 0.1}})",
        R"({"command": "date", "env": {"A": "other", "N": 0.1}})",
        R"({"command": "date", "env": {"A": "s3cret", "N": 0.10000000000000000001}})"}) {
    iam_.arguments = changed;
    EXPECT_EQ(iam_.Call(agent_), 403) << changed;
  }
  iam_.arguments = approved;
  EXPECT_EQ(iam_.Call(agent_), 200);
}

TEST_F(ApprovalsTest, ItCoversEachAttemptAtItsJobAndComesBackIfTheJobNeverRan) {
  const std::string id = Ask(agent_);
  ASSERT_OK(Decide(id));
  for (const int attempt : {1, 2}) {
    EXPECT_TRUE(Must(iam_.Authorize(agent_, "exec", "job", attempt)).allowed().approved());
  }
  iam_.Cancel("job", 1);
  EXPECT_EQ(StateOf(id), v1::APPROVAL_STATE_USED);
  iam_.Cancel("job", 2);
  EXPECT_EQ(StateOf(id), v1::APPROVAL_STATE_APPROVED);
  EXPECT_FALSE(iam_.Authorize(agent_, "exec", "job", 2).ok());
  EXPECT_EQ(iam_.Call(agent_), 200);
}

TEST_F(ApprovalsTest, ARequestAndADecisionEachExpire) {
  const std::string ignored = Ask(agent_);
  now_ += absl::Hours(1);
  EXPECT_THAT(Decide(ignored), FailsWith(absl::StatusCode::kFailedPrecondition, "expired"));
  const std::string id = Ask(agent_);
  now_ += absl::Minutes(59);
  ASSERT_OK(Decide(id));
  now_ += absl::Minutes(59);
  ASSERT_OK(Decide(id));
  now_ += absl::Minutes(1);
  EXPECT_EQ(StateOf(id), v1::APPROVAL_STATE_EXPIRED);
  EXPECT_NE(Ask(agent_), id);
}

TEST_F(ApprovalsTest, ADenialTakesBackAnUnusedApprovalAndStands) {
  const std::string id = Ask(agent_);
  ASSERT_OK(Decide(id));
  ASSERT_OK(Decide(id, /*approve=*/false));
  const job::v1::Problem refusal = Must(iam_.Authorize(agent_, "exec", "job")).refusal();
  EXPECT_EQ(refusal.code(), "denied");
  EXPECT_THAT(refusal.detail(), HasSubstr("Not today."));
  EXPECT_THAT(Decide("apr_unknown"), FailsWith(absl::StatusCode::kNotFound, "no approval"));
}

TEST_F(ApprovalsTest, ARunawayCannotFloodTheOperatorOrCrowdOutOthers) {
  for (int i = 0; i <= approvals::kMostPendingPerCaller; ++i) {
    iam_.arguments = absl::StrCat(R"({"command": "echo )", i, R"("})");
    EXPECT_EQ(iam_.Call(agent_), i < approvals::kMostPendingPerCaller ? 403 : 429);
  }
  EXPECT_EQ(iam_.Call(WithKey("other")), 403);
}

}  // namespace
}  // namespace tollbox::iam
