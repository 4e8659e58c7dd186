// The released database has only a few kinds of row. This has each kind that one table once held.
#include <absl/strings/str_join.h>

#include "common/postgres/testing/test_database.h"
#include "common/testing/support.h"
#include "payment-svc/migrations.h"
#include "payment-svc/records/job_store.h"

namespace tollbox::payment {
namespace {

constexpr std::string_view kOneTableOfEverything = R"(
    INSERT INTO accounts VALUES ('c', 'credit', 'buyer', 90, 10, now()),
                                ('a', 'allowance', 'wallet', 0, 20, now());
    INSERT INTO allowances (id, rail, delegate, wallet, delegation_hash, context, daily_limit,
                            starts_at, block, block_time, redeemable, available, wallet_balance,
                            checked_at)
    VALUES ('a', 'chain', '', 'wallet', '', '', 0, now(), 0, now(), true, 0, 0, now());
    CREATE TEMP TABLE old ON COMMIT DROP AS
    SELECT *, md5(job)::uuid AS job_id FROM (VALUES
      ('1', 'moved', 'moved', 'wallet', 'eip3009', 'x402', 10, '{"nonce":"1"}', 'paid', 'hash', NULL),
      ('1', 'moved', 'spare', 'wallet', 'eip3009', 'x402', 10, '{"nonce":"2"}', 'released', '', NULL),
      ('2', 'credit:2', 'credit:1', 'account:c', 'credit', 'credit', 10, '{"account":"c"}',
       'released', '', 'c'),
      ('2', 'credit:2', 'credit:2', 'account:c', 'credit', 'credit', 10, '{"account":"c"}',
       'paid', 'account:c', 'c'),
      ('3', 'credit:3', 'credit:3', 'account:c', 'credit', 'credit', 10, '{"account":"c"}',
       'held', '', 'c'),
      ('4', 'allowance:1', 'allowance:1', 'account:a', 'allowance', 'erc7710', 20,
       '{"account":"a","payer":"wallet"}', 'paid', '', 'a'),
      ('5', 'free:1', 'free:1', 'key:k', 'free', 'internal', 0, '{}', 'paid', '', NULL),
      ('6', 'free:2', 'free:2', 'client:x', 'free', 'none', 0, '{}', 'held', '', NULL))
    AS rows (job, own, id, payer, method, protocol, amount, details, state, reference, account_id);
    INSERT INTO jobs (id, payer, operation, request_digest, payment_id, attempt, alive_at, created_at,
                      policy_digest, policy_rule)
    SELECT job_id, payer, job, '', id, 1, now(), now(), 'digest', repeat('r', 200)
    FROM old WHERE id = own;
    INSERT INTO payments (id, job_id, payer, idempotency_key, method, rail, protocol, amount, details,
                          credential, state, checked_block, reference, account_id)
    SELECT id, job_id, payer, '', method, '', protocol, amount, details::json, '', state, 0,
           reference, account_id FROM old;
    INSERT INTO debts VALUES ('allowance:1', 'a', 20, now());
    INSERT INTO outbox VALUES ('moved'), ('credit:2'))";

std::span<const postgres::Migration> ReleasedMigrations() {
  const std::span<const postgres::Migration> all = kMigrations;
  return {all.begin(), std::ranges::find_if(all, [](auto& one) { return one.name >= "080"; })};
}

TEST(Migrations, KeepEachJobsChargeAndDecision) {
  const postgres::TestDatabase released(ReleasedMigrations());
  ASSERT_OK(released->Transact([](auto& sql) { sql.ExecuteScript(kOneTableOfEverything); }));

  const auto database = test::Must(released.Reopen(kMigrations));

  ASSERT_OK(database->Transact([](postgres::Transaction& sql) {
    std::vector<std::string> charges;
    for (const postgres::Row& row : sql.Query("SELECT * FROM jobs ORDER BY operation")) {
      const Job job = Job::Read(sql, row);
      EXPECT_EQ(job.decision.rule(), std::string(200, 'r'));
      const Claim& claim = job.charge.claim;
      auto details = claim.terms.details();
      charges.push_back(
          absl::StrJoin(std::tuple(claim.id, claim.method, claim.terms.protocol(),
                                   claim.terms.amount(), details["account"], details["payer"],
                                   NameOf(job.charge.state), job.charge.reference),
                        ","));
    }
    EXPECT_THAT(charges, testing::ElementsAre("moved,eip3009,x402,10,,,paid,hash",
                                              "credit:2,credit,credit,10,c,,paid,account:c",
                                              "credit:3,credit,credit,10,c,,held,",
                                              "allowance:1,allowance,erc7710,20,a,wallet,paid,",
                                              ",free,internal,0,,,paid,", ",free,none,0,,,held,"));
    EXPECT_EQ(sql.Query("SELECT FROM payments").size(), 2U);
    EXPECT_EQ(sql.Query("SELECT FROM outbox JOIN charges ON id = payment_id").size(), 2U);
  }));
}

constexpr std::string_view kUnfinishedJobs = R"(
    CREATE TEMP TABLE old ON COMMIT DROP AS
    SELECT *, md5(id)::uuid AS job_id FROM (VALUES
      ('command', 'sandbox_exec', 'eip3009', 'paid'), ('delivered', 'exec', 'eip3009', 'paid'),
      ('refunded', 'exec', 'eip3009', 'paid'), ('unpaid', 'sandbox_exec', 'eip3009', 'sent'),
      ('start', 'sandbox_start', 'eip3009', 'paid'), ('credit', 'credits', 'eip3009', 'paid'),
      ('keyed', 'sandbox_exec', 'free', 'paid'), ('keyless', 'sandbox_exec', 'free', 'paid'))
    AS rows (id, operation, method, state);
    INSERT INTO jobs (id, payer, operation, request_digest, payment_id, attempt, alive_at, created_at,
                      delivered, refunded)
    SELECT job_id, id, operation, '', id, 2, now(), now(), id = 'delivered', id = 'refunded' FROM old;
    INSERT INTO payments (id, job_id, payer, idempotency_key, method, rail, protocol, amount, details,
                          credential, state, checked_block)
    SELECT id, job_id, id, '', method, '', '', 0, '{}', '', state, 0 FROM old;
    INSERT INTO idempotency_keys SELECT id, 'key', job_id FROM old WHERE id = 'keyed')";

TEST(Migrations, MarkTheJobsThatMayHaveStarted) {
  const postgres::TestDatabase released(ReleasedMigrations());
  ASSERT_OK(released->Transact([](auto& sql) { sql.ExecuteScript(kUnfinishedJobs); }));

  const auto database = test::Must(released.Reopen(kMigrations));

  ASSERT_OK(database->Transact([](postgres::Transaction& sql) {
    const postgres::Row jobs = *sql.QueryOne(R"(
        SELECT string_agg(payer, ' ' ORDER BY payer) FILTER (WHERE started_by = 2) AS started,
               bool_and(captured OR delivered) AS captured
        FROM jobs)");
    EXPECT_EQ(jobs.Text("started"), "command keyed");
    EXPECT_TRUE(jobs.Flag("captured"));
  }));
}

}  // namespace
}  // namespace tollbox::payment
