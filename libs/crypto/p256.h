#pragma once

#include <string_view>

namespace tollbox::crypto {

// Whether it is that key's ECDSA signature on a digest of 32 bytes, on the curve P-256. The key is
// x and y, and the signature r and s, each of 32 bytes.
bool VerifyP256(std::string_view public_key, std::string_view digest, std::string_view signature);

}  // namespace tollbox::crypto
