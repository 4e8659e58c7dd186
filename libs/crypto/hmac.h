#pragma once

#include <string>
#include <string_view>

namespace tollbox::crypto {

// Gives 32 bytes.
std::string HmacSha256(std::string_view key, std::string_view message);

// Takes the same time wherever the two differ.
bool SecretsEqual(std::string_view one, std::string_view other);

}  // namespace tollbox::crypto
