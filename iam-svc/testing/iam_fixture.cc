#include "iam-svc/testing/iam_fixture.h"

#include <thread>

#include "libs/crypto/crypto.h"

namespace tollbox::iam {
namespace {

using test::Must;

std::optional<std::filesystem::path> Save(const test::TemporaryFolder& folder,
                                          std::string_view name, std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(folder.Write(name, text));
}

}  // namespace

job::v1::Caller WithKey(std::string_view grant) {
  job::v1::Caller caller = FromAddress("192.0.2.1");
  caller.set_key_id(crypto::RandomUuid());
  caller.set_grant(grant);
  return caller;
}

job::v1::Caller WithPayer(std::string_view payer) {
  job::v1::Caller caller = FromAddress("192.0.2.1");
  caller.set_payer(payer);
  return caller;
}

job::v1::Caller FromAddress(std::string_view address) {
  job::v1::Caller caller;
  caller.set_address(address);
  // Always a new one, to show that a label gains nothing.
  caller.set_agent_id(crypto::RandomUuid());
  return caller;
}

void AtOnce(int count, const std::function<void(int)>& call) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) threads.emplace_back(call, i);
}

IamTest::Replica::Replica(IamTest& test, const Rules& rules)
    : database(Must(test.database_.Reopen(kMigrations))),
      rule_set(Must(RuleSet::Open({.policy = Save(folder, "policy", rules.policy),
                                   .checks = Save(folder, "checks", rules.checks)},
                                  metrics))),
      store(*database, [&test] { return test.now_; }),
      authorizer(rules.authorizer, *rule_set, store, metrics),
      access(store, rules.authorizer.approval_ttl) {}

absl::StatusOr<v1::AuthorizeResponse> IamTest::Replica::Authorize(const job::v1::Caller& caller,
                                                                  std::string_view operation,
                                                                  std::string_view job_id,
                                                                  int attempt) {
  v1::AuthorizeRequest request;
  *request.mutable_caller() = caller;
  request.set_operation(operation);
  request.set_job_id(job_id);
  request.set_attempt(attempt);
  request.set_arguments_json(arguments);
  request.set_amount(price);
  return SyncWait(service.Authorize(request));
}

int IamTest::Replica::Call(const job::v1::Caller& caller, std::string_view operation) {
  const v1::AuthorizeResponse response = Must(Authorize(caller, operation, crypto::RandomUuid()));
  return response.has_allowed() ? 200 : response.refusal().status();
}

void IamTest::Replica::Cancel(std::string_view job_id, int attempt) {
  v1::CancelAuthorizationRequest request;
  request.set_job_id(job_id);
  request.set_attempt(attempt);
  EXPECT_OK(SyncWait(service.CancelAuthorization(request)));
}

v1::AuthenticateResponse IamTest::Replica::Authenticate(std::string_view key) {
  v1::AuthenticateRequest request;
  request.set_api_key(key);
  return Must(SyncWait(service.Authenticate(request)));
}

std::string IamTest::Select(std::string_view sql) {
  return Must(database_->Transact([&](postgres::Transaction& transaction) {
    return transaction.QueryOne(sql).value().Text("answer");
  }));
}

}  // namespace tollbox::iam
