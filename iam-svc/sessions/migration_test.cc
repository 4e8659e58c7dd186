// Sessions as the last release stored them, of which the released database has none.
#include <absl/strings/str_cat.h>

#include "common/postgres/testing/test_database.h"
#include "common/rpc/time.h"
#include "common/testing/support.h"
#include "iam-svc/migrations.h"
#include "iam-svc/sessions/patrol.h"

namespace tollbox::iam {
namespace {

// Each began an hour ago.
constexpr std::string_view kReleasedSessions = R"(
    INSERT INTO sessions (id, key_id, payer, grant_name, label, executor, state, closed, created_at,
                          expires_at)
    SELECT id, '', '0xa1', 'wallet:0xa1', '', 'executor', 'STATE_' || state, closed,
           now() - interval '1 hour', now() + minutes * interval '1 minute'
    FROM (VALUES ('active', 'ACTIVE', false, 180), ('expired', 'ACTIVE', false, -1),
                 ('starting', 'STARTING', false, 5), ('lapsed', 'STARTING', false, -1),
                 ('stopped', 'STOPPED', false, 60), ('killed', 'KILLED', true, 60),
                 ('lost', 'LOST', false, 60)) AS rows (id, state, closed, minutes);
    INSERT INTO session_tokens (hash, session_id) VALUES ('hash', 'active');
    INSERT INTO session_extensions VALUES ('active', 'extension'), ('stopped', 'wasted'))";

TEST(SessionMigration, KeepsEachStateAndRefundsOnlyTheSessionThatTheUpgradeTook) {
  using testing::UnorderedElementsAre;
  const std::span<const postgres::Migration> all = kMigrations;
  const auto unreleased = std::ranges::find_if(all, [](auto& one) { return one.name >= "050"; });
  const postgres::TestDatabase released({all.begin(), unreleased});
  ASSERT_OK(released->Transact([](auto& sql) { sql.ExecuteScript(kReleasedSessions); }));

  const auto database = test::Must(released.Reopen(all));

  ASSERT_OK(database->Transact([](postgres::Transaction& sql) {
    std::vector<std::string> states;
    for (const postgres::Row& row : sql.Query("SELECT * FROM sessions")) {
      states.push_back(absl::StrCat(row.Text("id"), " ", row.Text("state"),
                                    row.Flag("delivered") ? " delivered" : "",
                                    row.Flag("closed") ? " closed" : ""));
    }
    EXPECT_THAT(states,
                UnorderedElementsAre("active STATE_LOST delivered closed",
                                     "expired STATE_EXPIRED closed", "starting STATE_STARTING",
                                     "lapsed STATE_EXPIRED closed", "stopped STATE_STOPPED closed",
                                     "killed STATE_KILLED closed", "lost STATE_LOST closed"));

    std::vector<std::string> refunded;
    const auto due = test::Must(sessions::Patrol(sql, {}, absl::Now()));
    for (const auto& time : due.refunds()) {
      refunded.push_back(time.job_id());
      EXPECT_NEAR(absl::FDivDuration(rpc::FromProto(time.unused()), rpc::FromProto(time.bought())),
                  0.75, 0.05);
    }
    EXPECT_THAT(refunded, UnorderedElementsAre("active", "extension"));
  }));
}

}  // namespace
}  // namespace tollbox::iam
