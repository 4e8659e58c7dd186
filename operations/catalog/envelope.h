#pragma once

#include <array>
#include <string_view>

#include "libs/json/value.h"

namespace tollbox::operations {

// The members that every door adds to a job's result. The receipt's reply digest leaves them out.
inline constexpr std::array<std::string_view, 7> kEnvelopeFields = {
    "jobId", "proofHash", "proofSalt", "paymentProtocol", "charged", "replayed", "latencyMs"};

// What the reply digest covers: the reply, less its envelope and all that `operation` adds to it.
json::Value WithoutEnvelope(std::string_view operation, json::Value reply);

}  // namespace tollbox::operations
