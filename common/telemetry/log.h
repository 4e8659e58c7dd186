#pragma once

#include <absl/status/status.h>

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

// One JSON object for each line, on standard error. Log ids; never keys, payments or arguments.
//
//   log::Info("job finished", {{"job_id", id}, {"exit_code", 0}});
namespace tollbox::log {

class Field {
 public:
  Field(std::string_view name, std::string_view text);
  Field(std::string_view name, const absl::Status& status);
  template <std::integral Number>
  Field(std::string_view name, Number number) : Field(name, Literal{ToLiteral(number)}) {}

  // The member as it goes into the line.
  const std::string& json() const { return json_; }

 private:
  struct Literal {
    std::string text;
  };
  Field(std::string_view name, const Literal& literal);
  static std::string ToLiteral(bool flag) { return flag ? "true" : "false"; }
  static std::string ToLiteral(auto number) { return std::to_string(number); }

  std::string json_;
};

// Names the program in every later line. Call it before any thread starts.
void SetService(std::string_view name);

void Info(std::string_view message, std::initializer_list<Field> fields = {});
void Warning(std::string_view message, std::initializer_list<Field> fields = {});
void Error(std::string_view message, std::initializer_list<Field> fields = {});

}  // namespace tollbox::log
