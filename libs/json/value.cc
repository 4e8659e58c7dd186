#include "libs/json/value.h"

#include <absl/log/absl_check.h>

#include <algorithm>
#include <array>

#include "libs/json/number.h"

namespace tollbox::json {

Value::Value(Array array) : data_(std::move(array)) {}
Value::Value(Object object) : data_(std::move(object)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value::~Value() = default;

// Both go through a temporary, because `other` may be a part of this value.
Value& Value::operator=(const Value& other) {
  *this = Value(other);
  return *this;
}

Value& Value::operator=(Value&& other) noexcept {
  Value taken(std::move(other));
  data_ = std::move(taken.data_);
  return *this;
}

std::optional<bool> Value::AsBool() const {
  const bool* flag = std::get_if<bool>(&data_);
  return flag ? std::optional(*flag) : std::nullopt;
}

std::optional<int64_t> Value::AsInteger() const {
  const Number* number = AsNumber();
  return number ? LiteralToInteger(number->literal) : std::nullopt;
}

std::string_view Value::Text() const {
  const std::string* text = AsString();
  return text ? std::string_view(*text) : std::string_view("");
}

std::string_view Value::TypeName() const {
  static constexpr std::array<std::string_view, 6> kNames = {"null",     "a boolean", "a number",
                                                             "a string", "an array",  "an object"};
  return kNames[data_.index()];
}

const Value& Value::operator[](std::string_view name) const {
  static const Value* const kNull = new Value();
  if (const Object* object = AsObject()) {
    for (const auto& [key, member] : *object) {
      if (key == name) return member;
    }
  }
  return *kNull;
}

void Value::Set(std::string_view name, Value value) {
  if (IsNull()) data_ = Object();
  Object* object = std::get_if<Object>(&data_);
  ABSL_CHECK(object != nullptr) << "cannot set a member of " << TypeName();
  for (auto& [key, member] : *object) {
    if (key == name) {
      member = std::move(value);
      return;
    }
  }
  object->emplace_back(name, std::move(value));
}

void Value::Erase(std::string_view name) {
  Object* object = std::get_if<Object>(&data_);
  if (object == nullptr) return;
  const auto found = std::ranges::find(*object, name, &Object::value_type::first);
  if (found != object->end()) object->erase(found);
}

bool Value::operator==(const Value& other) const { return data_ == other.data_; }

}  // namespace tollbox::json
