#pragma once

#include <absl/time/time.h>

#include <concepts>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pqxx {
class result;
}

namespace tollbox::postgres {

// Marks a parameter as bytea, or bytea[], where a plain string would be text.
struct Bytes {
  std::string_view data;
};
struct BytesArray {
  std::span<const std::string> data;
};

// A statement's parameter. An empty optional is NULL.
class Parameter {
 public:
  Parameter(std::nullopt_t) {}
  Parameter(std::string_view text) : value_(text) {}
  Parameter(const std::string& text) : value_(text) {}
  Parameter(const char* text) : value_(text) {}
  Parameter(std::integral auto number) : value_(std::to_string(number)) {}
  Parameter(Bytes bytes) : value_(bytes.data), binary_(true) {}
  Parameter(absl::Time time);
  Parameter(const std::vector<std::string>& texts);
  Parameter(const std::vector<int64_t>& numbers);
  Parameter(const std::vector<absl::Time>& times);
  Parameter(BytesArray array);
  template <typename T>
  Parameter(const std::optional<T>& maybe)
      : Parameter(maybe ? Parameter(*maybe) : Parameter(std::nullopt)) {}

 private:
  friend class Transaction;
  std::optional<std::string> value_;
  bool binary_ = false;
};

// One row of a result, read by column name. A NULL reads as empty, zero, false or the far past.
class Row {
 public:
  bool IsNull(const char* column) const;
  std::string Text(const char* column) const;
  std::string Bytes(const char* column) const;
  int64_t Integer(const char* column) const;
  bool Flag(const char* column) const;
  absl::Time Time(const char* column) const;

 private:
  friend class Transaction;
  Row(std::shared_ptr<const pqxx::result> result, int index)
      : result_(std::move(result)), index_(index) {}

  std::shared_ptr<const pqxx::result> result_;
  int index_;
};

// Statements inside Database::Transact. A failed one throws, and Transact turns that into a Status.
class Transaction {
 public:
  // `sql` is fixed text with $1, $2...; it is prepared once for each connection.
  std::vector<Row> Query(std::string_view sql, std::initializer_list<Parameter> parameters = {});
  std::optional<Row> QueryOne(std::string_view sql,
                              std::initializer_list<Parameter> parameters = {});
  // Returns how many rows it changed.
  int64_t Execute(std::string_view sql, std::initializer_list<Parameter> parameters = {});
  // Runs several statements that take no parameters.
  void ExecuteScript(std::string_view sql);

  struct Impl;
  explicit Transaction(Impl& impl) : impl_(impl) {}

 private:
  pqxx::result Run(std::string_view sql, std::initializer_list<Parameter> parameters);

  Impl& impl_;
};

}  // namespace tollbox::postgres
