#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <string>

#include "common/config/config.h"
#include "common/postgres/database.h"

namespace tollbox::postgres {

// A service's schema, and the two ways in which its program opens it.
struct Schema {
  // Applies what is missing. Of the service's section it reads only `database_url`.
  absl::Status Migrate(const config::Section& section) const;

  // The section's `migrate`. Read it before the section is finished.
  static Migrating ReadMode(const config::Section& section);
  absl::StatusOr<std::unique_ptr<Database>> Open(std::string url, Migrating mode) const;

  std::string_view name;
  std::span<const Migration> migrations;
};

}  // namespace tollbox::postgres
