#include "libs/json/value.h"

#include <absl/log/absl_check.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "libs/json/number.h"

namespace tollbox::json {

Value::Value(Array array) : data_(std::make_shared<const Array>(std::move(array))) {}
Value::Value(Object object) : data_(std::make_shared<Object>(std::move(object))) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept : data_(std::exchange(other.data_, nullptr)) {}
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

const Array* Value::AsArray() const {
  const auto* array = std::get_if<SharedArray>(&data_);
  return array ? array->get() : nullptr;
}

const Object* Value::AsObject() const {
  const auto* object = std::get_if<SharedObject>(&data_);
  return object ? object->get() : nullptr;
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

Object& Value::OwnMembers() {
  if (IsNull()) *this = Object();
  auto* object = std::get_if<SharedObject>(&data_);
  ABSL_CHECK(object != nullptr) << "cannot change a member of " << TypeName();
  if (object->use_count() > 1) *object = std::make_shared<Object>(**object);
  // Another thread may only just have let go of its copy.
  std::atomic_thread_fence(std::memory_order_acquire);
  return **object;
}

void Value::Set(std::string_view name, Value value) {
  Object& members = OwnMembers();
  const auto found = std::ranges::find(members, name, &Object::value_type::first);
  if (found == members.end()) {
    members.emplace_back(name, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

void Value::Erase(std::string_view name) {
  if (AsObject() == nullptr) return;
  Object& members = OwnMembers();
  const auto found = std::ranges::find(members, name, &Object::value_type::first);
  if (found != members.end()) members.erase(found);
}

bool Value::operator==(const Value& other) const {
  if (AsArray() && other.AsArray()) return *AsArray() == *other.AsArray();
  if (AsObject() && other.AsObject()) return *AsObject() == *other.AsObject();
  return data_ == other.data_;
}

}  // namespace tollbox::json
