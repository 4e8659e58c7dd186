#include "common/postgres/testing/test_database.h"

#include <absl/strings/str_cat.h>

#include <cstdlib>
#include <random>

#include "common/testing/support.h"

namespace tollbox::postgres {

TestDatabase::TestDatabase(std::span<const Migration> migrations)
    : schema_(absl::StrCat("test_", std::random_device()())),
      database_(test::Must(Reopen(migrations))) {}

TestDatabase::~TestDatabase() {
  EXPECT_OK(database_->Transact([&](Transaction& transaction) {
    transaction.ExecuteScript(absl::StrCat("DROP SCHEMA ", schema_, " CASCADE"));
  }));
}

absl::StatusOr<std::unique_ptr<Database>> TestDatabase::Reopen(
    std::span<const Migration> migrations) const {
  const char* url = std::getenv("TOLLBOX_TEST_DATABASE_URL");
  if (url == nullptr) {
    return absl::FailedPreconditionError(
        "this test needs PostgreSQL: run it through build/release/bin/with-postgres");
  }
  return Database::Open(url, schema_, migrations);
}

}  // namespace tollbox::postgres
