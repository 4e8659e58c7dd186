#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string_view>

#include "libs/policy/condition.h"
#include "libs/policy/document/document.h"
#include "libs/policy/policy.h"

namespace tollbox::policy {

// The JSON Schema of Call::Facts for calls of `tool`.
json::Value FactsSchema(const Tool& tool);

// Reads `text`, which stands at `place`, as a path that at least one of `schemas` has.
absl::StatusOr<Path> ReadPath(const Field& place, std::string_view text,
                              std::span<const json::Value> schemas);

// Reads `field` as a path that leads to a number in at least one of `schemas`.
absl::StatusOr<Path> ReadNumberPath(const Field& field, std::span<const json::Value> schemas);

// Reads {path, op, value}. One that could never hold for a value of `schemas` is refused.
absl::StatusOr<Condition> ReadCondition(const Field& field, std::span<const json::Value> schemas);

// The same for a call's facts, where a wallet is the same in any case and a price may be "$0.05".
absl::StatusOr<Condition> ReadCallCondition(const Field& field,
                                            std::span<const json::Value> schemas);

}  // namespace tollbox::policy
