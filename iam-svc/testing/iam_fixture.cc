#include "iam-svc/testing/iam_fixture.h"

#include "libs/crypto/crypto.h"
#include "libs/policy/parse.h"

namespace tollbox::iam {

using test::Must;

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

Rules WithPolicy(std::string_view text) {
  const std::vector<std::string> tools = {"exec", "hash_generate", "tool_compute_sandbox"};
  return {.policy = Must(policy::Parse("policy.json", text, tools))};
}

IamTest::Replica::Replica(IamTest& test, Rules rules)
    : database(Must(test.database_.Reopen(kMigrations))),
      authorizer(std::move(rules), counters),
      service(keys, authorizer, counters, metrics, [&test] { return test.now_; }) {}

absl::StatusOr<v1::AuthorizeResponse> IamTest::Replica::Authorize(const job::v1::Caller& caller,
                                                                  std::string_view operation,
                                                                  std::string_view job_id,
                                                                  int attempt) {
  v1::AuthorizeRequest request;
  *request.mutable_caller() = caller;
  request.set_operation(operation);
  request.set_job_id(job_id);
  request.set_attempt(attempt);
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
