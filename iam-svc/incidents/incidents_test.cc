#include <absl/strings/ascii.h>

#include <set>

#include "iam-svc/incidents/restrictions.h"
#include "iam-svc/sessions/patrol.h"
#include "iam-svc/testing/iam_fixture.h"
#include "operations/catalog/catalog.h"

namespace tollbox::iam {
namespace {

using namespace incident::v1;
using test::Must;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr char kWallet[] = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";
constexpr char kOther[] = "0x1111111111111111111111111111111111111111";

class Incidents : public IamTest {
 protected:
  auto Do(auto step, const auto& request) {
    return Must(SyncWait(iam_.store.Transact(
        [&](postgres::Transaction& sql, absl::Time now) { return step(sql, request, now); })));
  }
  bool Block(std::string_view payer) {
    BlockPayerRequest request;
    request.set_payer(payer);
    return Do(incidents::Block, request).changed();
  }
  void Pause(std::string_view operation) {
    PauseRequest request;
    request.set_operation(operation);
    Do(incidents::Pause, request);
  }
  std::string Code(const job::v1::Caller& caller) {
    std::array<incident::v1::Call, 2> calls;
    calls[0].set_operation("exec");
    calls[1].set_operation("exec");
    *calls[1].mutable_caller() = caller;
    const auto screen = iam_.store.LookingUp(incidents::Screen);
    return Must(screen(calls))[1].verdict().refusal().code();
  }
  static std::set<std::string> KeysOf(const auto& map) {
    std::set<std::string> keys;
    for (const auto& [key, value] : map) keys.insert(key);
    return keys;
  }
  auto Paused() { return KeysOf(Do(incidents::Patrol, PatrolRequest()).paused()); }
  std::set<std::string> Unclosed() {
    std::set<std::string> ids;
    const auto due = Do(sessions::Patrol, session::v1::PatrolSessionsRequest());
    for (const session::v1::Session& one : due.sessions()) {
      if (one.sandbox_plan() == session::v1::SANDBOX_PLAN_CLOSE) ids.insert(one.id());
    }
    return ids;
  }
  void Observe(const std::string& id, session::v1::SandboxState sandbox) {
    session::v1::ReportSessionsRequest report;
    session::v1::Observation& observation = *report.add_observations();
    observation.set_session_id(id);
    observation.set_epoch(1);
    observation.set_sandbox(sandbox);
    Do([](auto&... given) { return sessions::Report(given..., {}); }, report);
  }

  void Open(const std::string& id, const job::v1::Caller& caller) {
    session::v1::AdmitSessionRequest admit;
    admit.set_session_id(id);
    admit.set_epoch(1);
    *admit.mutable_caller() = caller;
    Do([](auto&... given) { return sessions::Admit(given..., {}); }, admit);
    session::v1::ActivateSessionRequest activate;
    activate.set_session_id(id);
    activate.mutable_placement()->set_epoch(1);
    activate.mutable_placement()->set_instance("run");
    activate.mutable_ttl()->set_seconds(900);
    Do(sessions::Activate, activate);
  }

  Replica iam_{*this, {}};
};

TEST_F(Incidents, ABlockHoldsHoweverThePayerIsWrittenOrArrives) {
  EXPECT_TRUE(Block(kWallet));
  const std::string lower = absl::AsciiStrToLower(kWallet);
  for (const std::string& form : {lower, " " + lower + "\n", "wallet:" + lower}) {
    EXPECT_FALSE(Block(form)) << form;
  }
  job::v1::Caller topping_up = WithKey("wallet:" + lower), per_call = WithKey("team");
  topping_up.set_payer(kOther);
  per_call.set_payer(kWallet);
  for (const auto& caller :
       {WithPayer(kWallet), WithKey("wallet:" + lower), topping_up, per_call}) {
    EXPECT_EQ(Code(caller), "payer_blocked");
  }
  for (const auto& caller : {WithPayer(kOther), WithKey("team"), FromAddress("192.0.2.1")}) {
    EXPECT_EQ(Code(caller), "");
  }
}

TEST_F(Incidents, APauseCoversWhatFollowsItAndLeavesAWayOut) {
  EXPECT_THAT(Paused(), IsEmpty());
  Pause("sandbox_exec");
  EXPECT_THAT(Paused(), ElementsAre("sandbox_code", "sandbox_exec", "sandbox_extend",
                                    "sandbox_input", "sandbox_port", "sandbox_resume",
                                    "sandbox_snapshot", "sandbox_start", "sandbox_write_file"));
  Pause("");
  EXPECT_EQ(Paused().size(), operations::Everything().size() - 3);
  EXPECT_FALSE(Paused().contains("sandbox_pause"));
  EXPECT_FALSE(Paused().contains("sandbox_stop"));
  EXPECT_FALSE(Paused().contains("sandbox_read_file"));
  Pause("sandbox_read_file");
  EXPECT_TRUE(Paused().contains("sandbox_read_file"));
}

TEST_F(Incidents, ASessionThatStartsAfterItsBlockIsNamedUntilItIsClosed) {
  Open("before", WithPayer(kWallet));
  Open("innocent", WithPayer(kOther));
  Block(kWallet);
  Open("after", WithPayer(kWallet));
  Open("keyless", WithKey("a key that is gone"));
  EXPECT_THAT(Unclosed(), ElementsAre("after", "before", "keyless"));

  for (const char* id : {"after", "keyless"}) Observe(id, session::v1::SANDBOX_STATE_ENDED);
  Block(kOther);
  EXPECT_THAT(Unclosed(), ElementsAre("before", "innocent"));
  for (int round = 0; round < 7; ++round, now_ += absl::Seconds(10)) {
    for (const char* id : {"before", "innocent"})
      Observe(id, session::v1::SANDBOX_STATE_UNSPECIFIED);
  }
  EXPECT_THAT(Unclosed(), IsEmpty());
}

}  // namespace
}  // namespace tollbox::iam
