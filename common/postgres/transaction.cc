#include "common/postgres/transaction.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>

#include <array>

#include "common/postgres/connection_pool.h"

namespace tollbox::postgres {
namespace {

template <typename Items, typename Append>
std::string ArrayLiteral(const Items& items, Append append) {
  std::string literal = "{";
  for (const auto& item : items) {
    literal += literal.size() == 1 ? "\"" : ",\"";
    append(literal, item);
    literal += '"';
  }
  return literal += '}';
}

void AppendEscaped(std::string& literal, std::string_view text) {
  for (size_t special; (special = text.find_first_of("\\\"")) != std::string_view::npos;) {
    absl::StrAppend(&literal, text.substr(0, special), "\\", text.substr(special, 1));
    text.remove_prefix(special + 1);
  }
  literal += text;
}

std::string TimeLiteral(absl::Time time) {
  if (time == absl::InfiniteFuture()) return "infinity";
  if (time == absl::InfinitePast()) return "-infinity";
  return absl::FormatTime("%E4Y-%m-%d %H:%M:%E6S+00", time, absl::UTCTimeZone());
}

}  // namespace

Parameter::Parameter(absl::Time time) : value_(TimeLiteral(time)) {}

Parameter::Parameter(const std::vector<std::string>& texts)
    : value_(ArrayLiteral(texts, AppendEscaped)) {}

Parameter::Parameter(const std::vector<int64_t>& numbers)
    : value_(absl::StrCat("{", absl::StrJoin(numbers, ","), "}")) {}

Parameter::Parameter(const std::vector<absl::Time>& times)
    : value_(ArrayLiteral(
          times, [](std::string& literal, absl::Time time) { literal += TimeLiteral(time); })) {}

// In PostgreSQL's binary format, where hex text would be twice as long, and parsed twice.
Parameter::Parameter(BytesArray array) : value_(""), binary_(true) {
  constexpr uint32_t kByteaType = 17;
  const auto append = [this](size_t number) {
    const uint32_t big_endian = htonl(static_cast<uint32_t>(number));
    value_->append(reinterpret_cast<const char*>(&big_endian), sizeof big_endian);
  };
  // One dimension, no nulls, the elements' type, how many there are, and the first one's index.
  for (const size_t field : std::array<size_t, 5>{1, 0, kByteaType, array.data.size(), 1}) {
    append(field);
  }
  for (const std::string& bytes : array.data) {
    append(bytes.size());
    *value_ += bytes;
  }
}

bool Row::IsNull(const char* column) const { return (*result_)[index_][column].is_null(); }

std::string Row::Text(const char* column) const {
  return std::string((*result_)[index_][column].view());
}

std::string Row::Bytes(const char* column) const {
  std::string bytes;
  if (!absl::HexStringToBytes(absl::StripPrefix((*result_)[index_][column].view(), "\\x"),
                              &bytes)) {
    throw pqxx::conversion_error(absl::StrCat(column, " is not bytea"));
  }
  return bytes;
}

int64_t Row::Integer(const char* column) const { return (*result_)[index_][column].as<int64_t>(0); }

bool Row::Flag(const char* column) const { return Text(column) == "t"; }

absl::Time Row::Time(const char* column) const {
  const std::string text = Text(column);
  if (text.empty() || text == "-infinity") return absl::InfinitePast();
  if (text == "infinity") return absl::InfiniteFuture();
  absl::Time time;
  if (!absl::ParseTime("%Y-%m-%d %H:%M:%E*S%Ez", text, &time, nullptr)) {
    throw pqxx::conversion_error(absl::StrCat(column, " is not timestamptz"));
  }
  return time;
}

pqxx::result Transaction::Run(std::string_view sql, std::initializer_list<Parameter> parameters) {
  Connection& connection = impl_.connection;
  connection.busy_seconds = 0;
  auto statement = connection.prepared.find(sql);
  if (statement == connection.prepared.end()) {
    const std::string name = absl::StrCat("s", connection.prepared.size());
    connection.link.prepare(name, std::string(sql));
    statement = connection.prepared.emplace(sql, name).first;
  }
  pqxx::params values;
  for (const Parameter& parameter : parameters) {
    if (!parameter.value_) {
      values.append();
    } else if (parameter.binary_) {
      values.append(pqxx::binary_cast(*parameter.value_));
    } else if (parameter.value_->contains('\0')) {
      // libpq would cut the text there without a word.
      throw pqxx::argument_error("a text parameter holds a NUL");
    } else {
      values.append(pqxx::zview(*parameter.value_));
    }
  }
  return impl_.work.exec(pqxx::prepped{statement->second}, values);
}

std::vector<Row> Transaction::Query(std::string_view sql,
                                    std::initializer_list<Parameter> parameters) {
  const auto result = std::make_shared<const pqxx::result>(Run(sql, parameters));
  std::vector<Row> rows;
  rows.reserve(result->size());
  for (int index = 0; index < result->size(); ++index) rows.push_back(Row(result, index));
  return rows;
}

std::optional<Row> Transaction::QueryOne(std::string_view sql,
                                         std::initializer_list<Parameter> parameters) {
  std::vector<Row> rows = Query(sql, parameters);
  if (rows.empty()) return std::nullopt;
  return std::move(rows.front());
}

int64_t Transaction::Execute(std::string_view sql, std::initializer_list<Parameter> parameters) {
  return Run(sql, parameters).affected_rows();
}

void Transaction::ExecuteScript(std::string_view sql) {
  impl_.connection.busy_seconds = 0;
  impl_.work.exec(sql);
}

}  // namespace tollbox::postgres
