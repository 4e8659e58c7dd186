#include <absl/strings/str_cat.h>
#include <libpq-fe.h>
#include <unistd.h>

#include <map>

#include "cli/doctor/checks.h"
#include "common/files/files.h"

namespace tollbox::cli::doctor {
namespace {

constexpr char kQuestions[] = R"(
    SELECT split_part(current_setting('server_version'), ' ', 1),
           current_setting('fsync') = 'on',
           CASE WHEN to_regnamespace($1) IS NULL
                THEN has_database_privilege(current_database(), 'CREATE')
                ELSE has_schema_privilege($1, 'USAGE') END)";

using Link = std::unique_ptr<PGconn, decltype(&PQfinish)>;

struct Diagnosis {
  enum { kWell, kRisky, kBroken } state;
  std::string detail;
  std::string cure;
};

std::string FirstLine(std::string_view text) {
  return std::string(text.substr(0, text.find('\n')));
}

// Checked apart, because libpq's own complaint would quote the password.
bool IsConnectionString(const std::string& url) {
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  PQconninfoFree(options);
  return options != nullptr;
}

// As the services do, it passes over a server that is read-only.
Link Connect(const std::string& url) {
  const char* const names[] = {"connect_timeout", "tcp_user_timeout", "dbname",
                               "target_session_attrs", nullptr};
  const char* const values[] = {"10", "10000", url.c_str(), "read-write", nullptr};
  return {PQconnectdbParams(names, values, /*expand_dbname=*/1), PQfinish};
}

Diagnosis Examine(const std::string& url, const std::string& schema) {
  if (url.empty() || !IsConnectionString(url)) {
    return {Diagnosis::kBroken, "database_url is not a connection string",
            "Write it as postgresql://USER:PASSWORD@HOST/DATABASE."};
  }
  const Link link = Connect(url);
  const char* const parameters[] = {schema.c_str()};
  const bool connected = PQstatus(link.get()) == CONNECTION_OK;
  const std::unique_ptr<PGresult, decltype(&PQclear)> row(
      connected ? PQexecParams(link.get(), kQuestions, 1, nullptr, parameters, nullptr, nullptr, 0)
                : nullptr,
      PQclear);
  if (PQresultStatus(row.get()) != PGRES_TUPLES_OK) {
    return {Diagnosis::kBroken, FirstLine(PQerrorMessage(link.get())),
            "Start PostgreSQL, or correct database_url: the primary's host, the database, the user "
            "and the password."};
  }
  const auto holds = [&](int column) { return *PQgetvalue(row.get(), 0, column) == 't'; };
  const std::string server = absl::StrCat("PostgreSQL ", PQgetvalue(row.get(), 0, 0), " at ",
                                          PQhost(link.get()), ":", PQport(link.get()));
  if (!holds(2)) {
    return {Diagnosis::kBroken, absl::StrCat(PQuser(link.get()), " can have no schema in ", server),
            absl::StrCat("As its owner: GRANT CREATE ON DATABASE ", PQdb(link.get()), " TO ",
                         PQuser(link.get()), ";")};
  }
  if (holds(1)) return {Diagnosis::kWell, server, ""};
  return {Diagnosis::kRisky,
          server + " has fsync off, so a power cut can lose receipts and payments",
          "Set fsync = on in postgresql.conf."};
}

Diagnosis ExaminePrivate(const Installation& installation, const std::string& schema) {
  if (!installation.running().IsNull()) {
    return Examine(std::string(installation.running()["databaseUrl"].Text()), schema);
  }
  const auto program = files::ProgramFolder().parent_path() / "libexec/postgres/bin/postgres";
  if (access(program.c_str(), X_OK) == 0) {
    return {Diagnosis::kWell, "a private PostgreSQL starts with the stack", ""};
  }
  return {Diagnosis::kBroken, "PostgreSQL is not at " + program.string(),
          "Install Tollbox again, or set local.database_url."};
}

}  // namespace

void CheckDatabase(const Installation& installation, Report& report) {
  // The services mostly share one database, of which each thing is said once.
  std::map<std::string, Diagnosis> found;
  for (const std::string_view service : local::kServicesWithDatabase) {
    const std::string url =
        installation.config().Child(service).TextOrSecret("database_url").value_or("");
    const Diagnosis diagnosis = installation.IsPrivateDatabase(url)
                                    ? ExaminePrivate(installation, std::string(service))
                                    : Examine(url, std::string(service));
    found.try_emplace(diagnosis.detail, diagnosis);
  }
  for (const auto& [detail, diagnosis] : found) {
    if (diagnosis.state == Diagnosis::kWell) report.Pass("database", detail);
    if (diagnosis.state == Diagnosis::kRisky) report.Warn("database", detail, diagnosis.cure);
    if (diagnosis.state == Diagnosis::kBroken) report.Fail("database", detail, diagnosis.cure);
  }
}

}  // namespace tollbox::cli::doctor
