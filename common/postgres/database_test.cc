#include <latch>
#include <thread>

#include "common/postgres/testing/test_database.h"
#include "common/testing/support.h"

namespace tollbox::postgres {
namespace {

using test::FailsWith;
using test::Must;

constexpr Migration kFirst[] = {{"001_notes.sql", "CREATE TABLE notes (note text UNIQUE)"}};
constexpr Migration kBoth[] = {kFirst[0], {"002_more.sql", "ALTER TABLE notes ADD more int"}};

int64_t CountNotes(Transaction& transaction) {
  return transaction.QueryOne("SELECT count(*) AS n FROM notes")->Integer("n");
}

TEST(Database, ValuesComeBackAsTheyWentIn) {
  const TestDatabase database(kFirst);
  const std::string text = R"('); DROP TABLE notes; -- "\ {,} é)";
  const std::string bytes("\0\xff\\", 3);
  const std::vector<std::string> blobs = {"", bytes};
  const absl::Time time = absl::FromUnixMicros(1'800'000'000'123'456);
  const Row row = Must(database->Transact([&](Transaction& transaction) {
    return *transaction.QueryOne(
        "SELECT $1::text AS text, $2::bytea AS bytes, $3::timestamptz AS time, $4::bool AS flag,"
        " ($5::text[])[2] AS item, ($6::bytea[])[2] AS blob, $7::bigint AS absent,"
        " $8::bytea AS empty",
        {text, Bytes{bytes}, time, true, std::vector<std::string>{"NULL", text}, BytesArray{blobs},
         std::optional<int>(), Bytes{""}});
  }));
  EXPECT_EQ(row.Text("text"), text);
  EXPECT_EQ(row.Bytes("bytes"), bytes);
  EXPECT_EQ(row.Time("time"), time);
  EXPECT_TRUE(row.Flag("flag"));
  EXPECT_EQ(row.Text("item"), text);
  EXPECT_EQ(row.Bytes("blob"), bytes);
  EXPECT_TRUE(row.IsNull("absent"));
  EXPECT_FALSE(row.IsNull("empty"));
}

TEST(Database, AFailureRollsBackAndQuotesNoValue) {
  const TestDatabase database(kFirst);
  const absl::Status status = database->Transact([](Transaction& transaction) {
    for (int i = 0; i < 2; ++i) transaction.Execute("INSERT INTO notes VALUES ($1)", {"hush"});
  });
  EXPECT_THAT(status, FailsWith(absl::StatusCode::kInternal, "duplicate key"));
  EXPECT_FALSE(status.message().contains("hush"));
  EXPECT_EQ(Must(database->Transact(CountNotes)), 0);
}

TEST(Database, SurvivesTheLossOfItsConnections) {
  const TestDatabase database(kFirst);
  const int64_t backend = Must(database->Transact([](Transaction& transaction) {
    return transaction.QueryOne("SELECT pg_backend_pid() AS pid")->Integer("pid");
  }));
  ASSERT_OK(Must(database.Reopen(kFirst))->Transact([&](Transaction& transaction) {
    transaction.Query("SELECT pg_terminate_backend($1::int, 10000)", {backend});
  }));
  EXPECT_OK(database->Transact(CountNotes));
}

TEST(Database, DropsAConnectionThatTurnsReadOnly) {
  const TestDatabase database(kFirst);
  int tries = 0;
  EXPECT_OK(database->Transact([&](Transaction& transaction) {
    if (++tries == 1) {
      transaction.ExecuteScript("SET default_transaction_read_only = on; COMMIT; BEGIN");
    }
    transaction.Execute("INSERT INTO notes VALUES ('kept')");
  }));
  EXPECT_EQ(tries, 2);
  EXPECT_EQ(Must(database->Transact(CountNotes)), 1);
}

// Left in the queue, each of them would take the lock in turn, and keep it past anyone's patience.
TEST(Database, AFrozenProcessLosesALockHoweverManyOfItsConnectionsWantIt) {
  const TestDatabase database(kFirst);
  const auto lock = [](Transaction& transaction) { transaction.ExecuteScript("LOCK notes"); };
  constexpr int kConnections = 4;
  std::latch begun(kConnections);
  std::latch thawed(1);
  std::vector<std::jthread> frozen(kConnections);
  for (std::jthread& thread : frozen) {
    thread = std::jthread([&] {
      bool first = true;
      std::ignore = database->Transact([&](Transaction& transaction) {
        if (std::exchange(first, false)) {
          begun.count_down();
          try {
            lock(transaction);
          } catch (...) {
            thawed.wait();
            throw;
          }
        }
        thawed.wait();
      });
    });
  }
  begun.wait();
  const auto is_held = [](Transaction& transaction) {
    return transaction.QueryOne("SELECT 1 FROM pg_locks WHERE relation = 'notes'::regclass")
        .has_value();
  };
  while (!Must(database->Transact(is_held))) absl::SleepFor(absl::Milliseconds(10));
  EXPECT_OK(database->Transact(lock));
  thawed.count_down();
}

TEST(Database, MigratesForwardOnly) {
  const TestDatabase database(kFirst);
  EXPECT_OK(Must(database.Reopen(kBoth))->Transact([](Transaction& transaction) {
    transaction.Query("SELECT more FROM notes");
  }));
  constexpr auto kRefused = absl::StatusCode::kFailedPrecondition;
  EXPECT_THAT(database.Reopen(kFirst), FailsWith(kRefused, "newer release"));
  constexpr Migration kEdited[] = {{kFirst[0].name, "SELECT 1"}, kBoth[1]};
  EXPECT_THAT(database.Reopen(kEdited), FailsWith(kRefused, "a different 001_notes.sql"));
}

TEST(Database, ABadUrlIsNotQuoted) {
  const absl::Status status = Database::Open("postgresql://u:hush@[", "x", kFirst).status();
  EXPECT_THAT(status, FailsWith(absl::StatusCode::kInvalidArgument, "database_url must"));
  EXPECT_FALSE(status.message().contains("hush"));
}

}  // namespace
}  // namespace tollbox::postgres
