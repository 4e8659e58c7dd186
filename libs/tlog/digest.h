#pragma once

#include <string>
#include <string_view>

#include "libs/json/value.h"

// How a public receipt commits to a private request and reply.
namespace tollbox::tlog {

// SHA-256 of the salt and then the text: 32 raw bytes.
std::string SaltedDigest(std::string_view salt, std::string_view canonical_json);

// The canonical text of {operation, request}, with `sessionId` unless that is empty.
std::string CanonicalRequest(std::string_view operation, const json::Value& request,
                             std::string_view session_id = "");

}  // namespace tollbox::tlog
