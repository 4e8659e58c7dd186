#pragma once

#include <array>
#include <string_view>

namespace tollbox::operations {

// The members that every door adds to a job's result. The receipt's reply digest leaves them out.
inline constexpr std::array<std::string_view, 7> kEnvelopeFields = {
    "jobId", "proofHash", "proofSalt", "paymentProtocol", "charged", "replayed", "latencyMs"};

// Those that a private operation may add. They are made anew for each reply, and never stored.
inline constexpr std::array<std::string_view, 2> kPrivateFields = {"apiKey", "balance"};

}  // namespace tollbox::operations
