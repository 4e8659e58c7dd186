#pragma once

#include <memory>
#include <span>
#include <string>

#include "common/postgres/database.h"

namespace tollbox::postgres {

// A fresh schema on the real server that TOLLBOX_TEST_DATABASE_URL names, dropped afterwards.
class TestDatabase {
 public:
  explicit TestDatabase(std::span<const Migration> migrations);
  ~TestDatabase();

  Database& operator*() const { return *database_; }
  Database* operator->() const { return database_.get(); }

  // Opens the same schema again, as a replica or a later release would.
  absl::StatusOr<std::unique_ptr<Database>> Reopen(std::span<const Migration> migrations) const;

 private:
  std::string schema_;
  std::unique_ptr<Database> database_;
};

}  // namespace tollbox::postgres
