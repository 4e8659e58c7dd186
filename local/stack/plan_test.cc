#include "local/stack/plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/config/config.h"
#include "common/testing/support.h"

namespace tollbox::local {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;
using test::FailsWith;
using test::Must;

class PlanTest : public testing::Test {
 protected:
  absl::StatusOr<Plan> Make(std::string_view yaml) {
    flags_.config = scratch_.Write("tollbox.yaml", yaml);
    ABSL_ASSIGN_OR_RETURN(const Settings settings, Settings::Read(flags_));
    ABSL_ASSIGN_OR_RETURN(const DataFolder folder, DataFolder::Open(flags_.data));
    return Plan::Make(settings, folder);
  }

  static config::Section SectionOf(const Plan& plan, std::string_view service) {
    return Must(config::Section::Load(plan.config_files())).Child(service);
  }

  test::TemporaryFolder scratch_;
  Flags flags_ = {.port = 0, .data = scratch_.path() / "data"};
};

TEST_F(PlanTest, LocalModeHasAChainAndAWallet) {
  Plan plan = Must(Make(""));
  EXPECT_EQ(plan.description()["mode"].Text(), "local");
  EXPECT_EQ(plan.description()["chainId"].AsInteger(), 84532);
  EXPECT_FALSE(plan.description()["payerKey"].IsNull());
  EXPECT_FALSE(plan.exposed());
  EXPECT_TRUE(SectionOf(plan, "payment").Flag("allow_test_keys", false));
  ASSERT_OK(plan.SetChainInstance("0123"));
  EXPECT_EQ(SectionOf(plan, "payment").Text("chain_instance", ""), "0123");
}

TEST_F(PlanTest, TheGrpcPortsStayTheSameUnlessOneIsTaken) {
  // It keeps its ports, or another program could take one in between.
  const Plan first = Must(Make(""));
  const Plan second = Must(Make(""));
  for (const char* door : {"grpcAddress", "adminAddress"}) {
    EXPECT_EQ(second.description()[door], first.description()[door]) << door;
  }
  const std::string_view address = first.description()["grpcAddress"].Text();
  flags_.port = std::stoi(std::string(address.substr(address.find(':') + 1)));
  EXPECT_NE(Must(Make("")).description()["grpcAddress"].Text(), address);
}

TEST_F(PlanTest, OtherModesNeedNoAnvilAndLoosenNothing) {
  for (const auto& [yaml, mode] :
       {std::pair{"payments: off", "in-house"}, {"payment: {pay_to: '0x01'}", "selling"}}) {
    const Plan plan = Must(Make(absl::StrCat(yaml, "\nlocal: {anvil: /nowhere}")));
    EXPECT_EQ(plan.description()["mode"].Text(), mode);
    EXPECT_FALSE(plan.chain());
    EXPECT_TRUE(plan.description()["payerKey"].IsNull());
    EXPECT_FALSE(SectionOf(plan, "payment").Has("allow_test_keys"));
    EXPECT_FALSE(SectionOf(plan, "executor").Has("require_cgroups"));
    EXPECT_FALSE(SectionOf(plan, "gateway").Has("ports"));
  }
}

TEST_F(PlanTest, KeepsSessionsInTheDataFolderAndLeavesTimeToSaveThem) {
  const Plan plan = Must(Make("gateway: {drain_timeout: 1s, store: {quota_mib: 5}}"));
  const config::Section gateway = SectionOf(plan, "gateway");
  EXPECT_EQ(gateway.Child("store").Path("folder"), flags_.data / "store");
  EXPECT_EQ(gateway.Child("ports").Text("domain", ""), "localhost");
  EXPECT_TRUE(gateway.Flag("pause_sessions_on_stop", false));
  EXPECT_EQ(SectionOf(plan, "executor").Path("disk_folder"), flags_.data / "disks");
  EXPECT_EQ(plan.drain_time("gateway"), absl::Seconds(121));
}

TEST_F(PlanTest, DescribesOverridesAndStaysLocal) {
  scratch_.Write("mine.key", "my-own-key\r\n");
  const Plan plan = Must(Make(R"(
payment: {rpc_url: "http://127.0.0.1:1"}
gateway: {grpc_listen: "0.0.0.0:7"}
iam: {keys: {internal: {key_file: mine.key}}})"));
  EXPECT_EQ(plan.description()["rpcUrl"].Text(), plan.chain()->Url());
  EXPECT_EQ(plan.description()["grpcAddress"].Text(), "127.0.0.1:7");
  EXPECT_EQ(plan.description()["internalApiKey"].Text(), "my-own-key");
}

TEST_F(PlanTest, MakesKeysOnceAndKeepsThemPrivate) {
  const json::Value first = Must(Make("")).description();
  const json::Value second = Must(Make("")).description();
  for (const char* name : {"logKey", "internalApiKey", "adminApiKey", "gasAddress"}) {
    EXPECT_THAT(first[name].Text(), testing::SizeIs(testing::Gt(30))) << name;
    EXPECT_EQ(first[name], second[name]) << name;
  }
  EXPECT_NE(first["internalApiKey"], first["adminApiKey"]);
  for (const char* name : {".", "keys", "keys/log.key", "run", "run/defaults.yaml", "logs"}) {
    EXPECT_EQ(static_cast<int>(fs::status(flags_.data / name).permissions()) & 077, 0) << name;
  }
}

TEST_F(PlanTest, StartsNoDatabaseIfGivenOne) {
  const Plan plan = Must(Make("local: {database_url: 'postgresql://elsewhere/db'}"));
  EXPECT_FALSE(plan.postgres());
  EXPECT_EQ(SectionOf(plan, "iam").Text("database_url", ""), "postgresql://elsewhere/db");
  EXPECT_TRUE(Must(Make("iam: {database_url: a}")).postgres());
  EXPECT_FALSE(
      Must(Make("{iam: {database_url: a}, ledger: {database_url: b}, payment: {database_url: c}}"))
          .postgres());
}

TEST_F(PlanTest, TakesOddAndDeepFolders) {
  flags_.data = scratch_.path() / "a \"b\": #€'\\\n" / std::string(120, 'x') / "";
  const Plan plan = Must(Make(""));
  EXPECT_EQ(SectionOf(plan, "ledger").Text("listen", ""), "unix:ledger.sock");
  EXPECT_TRUE(SectionOf(plan, "ledger").Secret("log_key"));
}

TEST_F(PlanTest, NamesTheFaultInAFile) {
  flags_.policy = scratch_.path() / "policy.json";
  EXPECT_THAT(Make(""), FailsWith(StatusCode::kInvalidArgument, "policy.json: No such file"));
  scratch_.Write("policy.json", "{}");
  for (const auto& [yaml, fault] : std::map<std::string, std::string>{
           {"paymnts: off", "tollbox.yaml:1: paymnts is not a known key"},
           {"local: {rpc_port: 70000}", "local.rpc_port must be"},
           {"local: {anvil: /nowhere}", "none at /nowhere"},
           {"local: {log_origin: a b}", "local.log_origin must be"},
           {"gateway: {listen: '127.0.0.1:9'}", "another port than --port"},
           {"iam: {policy_file: other.json}", "so is --policy"},
           {"payment: {network: base}", "payment.pay_to must be set"},
           {"ledger: {log_key_file: tollbox.yaml}", "ledger.log_key_file is not usable"}}) {
    EXPECT_THAT(Make(yaml), FailsWith(StatusCode::kInvalidArgument, fault)) << yaml;
  }
}

TEST_F(PlanTest, AFolderHasOneUserAtATime) {
  {
    const DataFolder first = Must(DataFolder::Open(flags_.data));
    EXPECT_THAT(DataFolder::Open(flags_.data / "."),
                FailsWith(StatusCode::kFailedPrecondition, "another `tollbox up`"));
  }
  EXPECT_OK(DataFolder::Open(flags_.data));
}

}  // namespace
}  // namespace tollbox::local
