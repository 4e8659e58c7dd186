#pragma once

#include <absl/status/status.h>

#include <span>
#include <string>
#include <string_view>

namespace tollbox::postgres {

// A numbered SQL file, such as 001_keys.sql. Once released it never changes: add another.
struct Migration {
  std::string_view name;
  std::string_view sql;
};

class Transaction;

enum class Migrating { kApply, kOnlyCheck };

// Applies the migrations that `schema` lacks, or changes nothing and says why not.
absl::Status Migrate(Transaction& transaction, const std::string& schema,
                     std::span<const Migration> migrations, Migrating mode);

}  // namespace tollbox::postgres
