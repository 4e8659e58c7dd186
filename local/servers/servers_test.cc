// The real anvil and the real PostgreSQL, under a supervisor.

#include "local/servers/servers.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <libpq-fe.h>

#include "common/files/files.h"
#include "common/http_client/http_client.h"
#include "common/testing/support.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/abi.h"
#include "libs/evm/signature.h"
#include "libs/json/json.h"

namespace tollbox::local {
namespace {

using test::Must;

constexpr absl::Duration kPatience = absl::Seconds(120);

class ServerTest : public testing::Test {
 protected:
  // Stops what ran before, cleanly.
  void Start(const Program& program) {
    supervisor_.emplace(
        Supervisor::Options{.logs = folder_.path(), .say = [](std::string_view) {}});
    supervisor_->Add(program);
    ASSERT_OK(supervisor_->Start());
  }

  void Crash(std::string_view name) {
    supervisor_->Restart(name);
    ASSERT_OK(supervisor_->Start());
  }

  test::TemporaryFolder folder_;
  const Port port_ = Must(Port::Reserve());
  std::vector<Chain::Instance> instances_;
  std::optional<Supervisor> supervisor_;
};

class ChainTest : public ServerTest {
 protected:
  void StartChain() {
    Start(chain_.AsProgram([this](const Chain::Instance& instance) {
      instances_.push_back(instance);
      return absl::OkStatus();
    }));
  }

  json::Value Call(std::string_view method, json::Array params) const {
    const json::Value call =
        json::Object{{"jsonrpc", "2.0"}, {"id", 1}, {"method", method}, {"params", params}};
    const auto reply = Must(http_client::Send({.method = "POST",
                                               .url = chain_.Url(),
                                               .headers = {{"Content-Type", "application/json"}},
                                               .body = json::Write(call),
                                               .timeout = kPatience}));
    return Must(json::Parse(reply.body))["result"];
  }

  json::Value TokenCall(const std::string& data) const {
    const auto payer = evm::PrivateKey::Parse(built_["payerKey"].Text());
    return json::Object{{"from", payer->address().ToString()},
                        {"to", built_["usdc"]},
                        {"data", crypto::ToHex(data)}};
  }

  void Mint(uint64_t units) const {
    Call("eth_sendTransactionSync",
         {TokenCall(evm::EncodeCall("mint(address,uint256)", {holder_, evm::Word(units)}))});
  }

  int64_t Balance() const {
    const json::Value word =
        Call("eth_call", {TokenCall(evm::EncodeCall("balanceOf(address)", {holder_})), "latest"});
    return evm::Word::ParseHex(word.Text()).value().Saturated();
  }

  const json::Value built_ = Must(ReadChainDescription());
  const evm::Word holder_ = evm::Word(0xabcd);
  const Chain chain_ = {.anvil = files::ProgramFolder() / "../libexec/anvil",
                        .folder = folder_.path() / "chain",
                        .port = port_.number(),
                        .chain_id = 84532,
                        .gas_wallet = evm::Address::FromBytes(std::string(20, 'g'))};
};

TEST_F(ChainTest, HasMulticallAndAFundedGasWalletOnAReservedPort) {
  StartChain();
  EXPECT_GT(
      Call("eth_getCode", {"0xcA11bde05977b3631167028862bE2a173976CA11", "latest"}).Text().size(),
      1000);
  EXPECT_GT(Call("eth_getBalance", {chain_.gas_wallet.ToString(), "latest"}).Text().size(), 16);
  EXPECT_THAT(Port::Reserve(port_.number()),
              test::FailsWith(absl::StatusCode::kFailedPrecondition, "is in use"));
}

TEST_F(ChainTest, SurvivesACleanStopAndIsReplacedAfterAnyOther) {
  StartChain();
  Mint(7);
  StartChain();
  EXPECT_EQ(Balance(), 7);
  Crash("anvil");
  EXPECT_EQ(Balance(), 0);

  ASSERT_EQ(instances_.size(), 3);
  EXPECT_EQ(instances_[1].id, instances_[0].id);
  EXPECT_NE(instances_[2].id, instances_[0].id);
  EXPECT_FALSE(instances_[0].replaces_another || instances_[1].replaces_another);
  EXPECT_TRUE(instances_[2].replaces_another);
}

bool Executes(const Postgres& server, const char* sql) {
  const std::unique_ptr<PGconn, decltype(&PQfinish)> link(PQconnectdb(server.Url().c_str()),
                                                          PQfinish);
  const std::unique_ptr<PGresult, decltype(&PQclear)> result(PQexec(link.get(), sql), PQclear);
  return PQresultStatus(result.get()) == PGRES_COMMAND_OK;
}

TEST_F(ServerTest, PostgresWantsItsPasswordAndKeepsDataThroughACrash) {
  Postgres server = {.cluster = folder_.path() / "postgres",
                     .port = port_.number(),
                     .password = "right",
                     .disposable = true};
  Start(server.AsProgram());
  EXPECT_TRUE(Executes(server, "CREATE TABLE kept (n int)"));
  EXPECT_TRUE(Executes(server, R"(DO $$ BEGIN ASSERT (SELECT rolpassword FROM pg_authid
      WHERE rolname = 'tollbox') LIKE 'SCRAM-SHA-256$1:%'; END $$)"));
  Crash("postgres");
  EXPECT_TRUE(Executes(server, "INSERT INTO kept VALUES (1)"));
  server.password = "wrong";
  EXPECT_FALSE(Executes(server, "INSERT INTO kept VALUES (2)"));
}

}  // namespace
}  // namespace tollbox::local
