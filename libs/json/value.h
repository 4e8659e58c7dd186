#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace tollbox::json {

class Value;
using Array = std::vector<Value>;
// Members stay in the order written, and names are unique.
using Object = std::vector<std::pair<std::string, Value>>;

// A number as it was written, so that no integer is ever rounded.
struct Number {
  std::string literal;
  bool operator==(const Number&) const = default;
};

// A JSON value. Reading never fails: what is absent or of another type is null or nothing.
// Copies share their arrays and objects until one is changed, so a large request is held once.
//
//   Value reply = Object{{"ok", true}, {"sizes", Array{1, 2}}};
//   if (const std::string* name = request["tool"]["name"].AsString()) ...
class Value {
 public:
  Value() = default;
  Value(std::nullptr_t) {}
  Value(std::same_as<bool> auto flag) : data_(flag) {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  Value(Integer number) : data_(Number{std::to_string(number)}) {}
  Value(Number number) : data_(std::move(number)) {}
  Value(std::string text) : data_(std::move(text)) {}
  Value(std::string_view text) : data_(std::string(text)) {}
  Value(const char* text) : data_(std::string(text)) {}
  Value(Array array);
  Value(Object object);

  // Out of line, so that each file that handles JSON does not compile them again.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  bool IsNull() const { return std::holds_alternative<std::nullptr_t>(data_); }
  std::optional<bool> AsBool() const;
  // A whole number that fits, however it is written: 1000, 1000.0 or 1e3.
  std::optional<int64_t> AsInteger() const;
  const Number* AsNumber() const { return std::get_if<Number>(&data_); }
  const std::string* AsString() const { return std::get_if<std::string>(&data_); }
  const Array* AsArray() const;
  const Object* AsObject() const;
  // The string, or an empty one.
  std::string_view Text() const;
  // For messages: "null", "a boolean", "a number", "a string", "an array" or "an object".
  std::string_view TypeName() const;

  // The member, or null.
  const Value& operator[](std::string_view name) const;
  // Adds or replaces a member. A null value becomes an object first. REQUIRES: null or an object.
  void Set(std::string_view name, Value value);
  void Erase(std::string_view name);

  // Compares literals and member order as written. For meaning, compare canonical forms.
  bool operator==(const Value& other) const;

 private:
  using SharedArray = std::shared_ptr<const Array>;
  using SharedObject = std::shared_ptr<Object>;

  // REQUIRES: null or an object.
  Object& OwnMembers();

  std::variant<std::nullptr_t, bool, Number, std::string, SharedArray, SharedObject> data_;
};

}  // namespace tollbox::json
