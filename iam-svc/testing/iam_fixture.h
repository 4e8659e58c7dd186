#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "common/postgres/testing/test_database.h"
#include "common/testing/support.h"
#include "iam-svc/access_service.h"
#include "iam-svc/grpc_service.h"
#include "iam-svc/migrations.h"

namespace tollbox::iam {

job::v1::Caller WithKey(std::string_view grant);
job::v1::Caller WithPayer(std::string_view payer);
job::v1::Caller FromAddress(std::string_view address);

// Calls `call` with 0 to count - 1, each in a thread of its own.
void AtOnce(int count, const std::function<void(int)>& call);

// What a replica starts with. Empty text means no such file.
struct Rules {
  std::string policy = {};
  std::string checks = {};
  AuthorizerOptions authorizer = {};
};

// A fresh schema on the real PostgreSQL, with a clock that the test moves.
class IamTest : public testing::Test {
 protected:
  // One process's worth of iam-svc.
  struct Replica {
    Replica(IamTest& test, const Rules& rules);

    absl::StatusOr<v1::AuthorizeResponse> Authorize(const job::v1::Caller& caller,
                                                    std::string_view operation,
                                                    std::string_view job_id, int attempt = 1);
    // The HTTP status that a new job would get.
    int Call(const job::v1::Caller& caller, std::string_view operation = "exec");
    void Cancel(std::string_view job_id, int attempt);
    v1::AuthenticateResponse Authenticate(std::string_view key);

    // What the calls above are made with.
    std::string arguments = "{}";
    int64_t price = 0;

    const test::TemporaryFolder folder;
    telemetry::Registry registry;
    Metrics metrics{registry};
    std::unique_ptr<postgres::Database> database;
    std::unique_ptr<RuleSet> rule_set;
    Store store;
    Authorizer authorizer;
    GrpcService service{store, authorizer, metrics};
    AccessService access;
  };

  // The column called `answer` in the first row.
  std::string Select(std::string_view sql);

  // At the start of an hour.
  absl::Time now_ = absl::FromUnixSeconds(1'800'000'000);
  const postgres::TestDatabase database_{kMigrations};
};

}  // namespace tollbox::iam
