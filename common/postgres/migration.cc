#include "common/postgres/migration.h"

#include <absl/strings/str_cat.h>

#include "common/postgres/transaction.h"
#include "common/telemetry/log.h"

namespace tollbox::postgres {
namespace {

std::vector<Row> Applied(Transaction& transaction) {
  if (!transaction.QueryOne("SELECT 1 WHERE to_regclass('migrations') IS NOT NULL")) return {};
  return transaction.Query("SELECT name FROM migrations ORDER BY name");
}

void Prepare(Transaction& transaction, const std::string& schema) {
  transaction.ExecuteScript("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0");
  transaction.Query("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", {"migrate " + schema});
  // Asked first, so that a role which owns its schema needs no right to create one.
  if (!transaction.QueryOne("SELECT 1 FROM pg_namespace WHERE nspname = $1", {schema})) {
    transaction.ExecuteScript(absl::StrCat("CREATE SCHEMA \"", schema, "\""));
  }
  transaction.ExecuteScript(R"(
      CREATE TABLE IF NOT EXISTS migrations (
        name text PRIMARY KEY, digest bytea NOT NULL, applied_at timestamptz NOT NULL DEFAULT now()))");
}

}  // namespace

absl::Status Migrate(Transaction& transaction, const std::string& schema,
                     std::span<const Migration> migrations, Migrating mode) {
  if (mode == Migrating::kApply) Prepare(transaction, schema);
  const std::vector<Row> applied = Applied(transaction);
  if (applied.size() > migrations.size()) {
    return absl::FailedPreconditionError(
        absl::StrCat("schema ", schema, " is from a newer release, which applied ",
                     applied.back().Text("name"), "; run that release or a later one"));
  }
  for (const Migration& migration : migrations.first(applied.size())) {
    if (!transaction.QueryOne("SELECT 1 FROM migrations WHERE name = $1 AND digest = sha256($2)",
                              {migration.name, Bytes{migration.sql}})) {
      return absl::FailedPreconditionError(
          absl::StrCat("schema ", schema, " was made by a different ", migration.name,
                       "; restore that file, and put the change in a new migration"));
    }
  }
  for (const Migration& migration : migrations.subspan(applied.size())) {
    if (mode == Migrating::kOnlyCheck) {
      return absl::FailedPreconditionError(
          absl::StrCat("schema ", schema, " lacks ", migration.name,
                       ", and `migrate` is off; run this program once with --migrate"));
    }
    transaction.ExecuteScript(migration.sql);
    transaction.Execute("INSERT INTO migrations (name, digest) VALUES ($1, sha256($2))",
                        {migration.name, Bytes{migration.sql}});
    log::Info("migrating", {{"schema", schema}, {"migration", migration.name}});
  }
  return absl::OkStatus();
}

}  // namespace tollbox::postgres
