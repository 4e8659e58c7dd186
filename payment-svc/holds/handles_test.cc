#include "payment-svc/holds/holds.h"
#include "payment-svc/holds/testing/rig.h"

namespace tollbox::payment {
namespace {

class HandlesTest : public testing::Test, public HoldsRig {
 protected:
  std::string Create(const Granted& granted) {
    v1::CreateHandleRequest request;
    request.set_job_id(granted.attempt.job_id());
    return test::Must(SyncWait(handles_.CreateHandle(request))).handle();
  }

  std::string Redeem(const std::string& handle) {
    v1::RedeemHandleRequest request;
    request.set_handle(handle);
    const auto response = test::Must(SyncWait(handles_.RedeemHandle(request)));
    return response.has_paid() ? "paid" : response.has_busy() ? "busy" : response.refusal().code();
  }

 private:
  Handles handles_{*database, [this] { return now; }};
};

TEST_F(HandlesTest, OnlyAPaidJobCanBeCollected) {
  const Granted paid = Complete(Paying("one"), /*delivered=*/false);
  EXPECT_EQ(Redeem(Create(paid)), "paid");
  EXPECT_EQ(Redeem(paid.attempt.job_id()), "not_found");

  const std::string abandoned = Create(Grant(Paying("two", "another request")));
  EXPECT_EQ(Redeem(abandoned), "busy");
  Pass(2 * kLease);
  EXPECT_EQ(Redeem(abandoned), "not_finished");
}

TEST_F(HandlesTest, APaymentOnItsWayIsWaitedFor) {
  const Granted granted = Grant(Paying("one"));
  ASSERT_TRUE(Capture(granted.attempt));
  Pass(2 * kLease);
  EXPECT_EQ(Redeem(Create(granted)), "busy");
}

}  // namespace
}  // namespace tollbox::payment
