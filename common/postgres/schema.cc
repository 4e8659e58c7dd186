#include "common/postgres/schema.h"

#include <absl/status/status_macros.h>

#include "common/telemetry/log.h"

namespace tollbox::postgres {

absl::Status Schema::Migrate(const config::Section& section) const {
  const std::optional<std::string> url = section.TextOrSecret("database_url");
  if (!url) section.Reject("database_url", "must be set");
  for (const std::string& key : section.Keys()) section.Ignore(key);
  ABSL_RETURN_IF_ERROR(section.Finish());
  ABSL_RETURN_IF_ERROR(Open(*url, Migrating::kApply).status());
  log::Info("the schema is up to date", {{"schema", name}});
  return absl::OkStatus();
}

Migrating Schema::ReadMode(const config::Section& section) {
  return section.Flag("migrate", true) ? Migrating::kApply : Migrating::kOnlyCheck;
}

absl::StatusOr<std::unique_ptr<Database>> Schema::Open(std::string url, Migrating mode) const {
  return Database::Open(std::move(url), std::string(name), migrations, mode);
}

}  // namespace tollbox::postgres
