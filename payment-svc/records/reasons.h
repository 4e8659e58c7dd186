#pragma once

#include <string>
#include <string_view>

#include "operations/problem.h"

// Why a payment was refused. The codes are x402's where it has one.
namespace tollbox::payment::reason {

inline constexpr std::string_view kScheme = "unsupported_scheme";
inline constexpr std::string_view kNetwork = "invalid_network";
inline constexpr std::string_view kSignature = "invalid_exact_evm_payload_signature";
inline constexpr std::string_view kPayee = "invalid_exact_evm_payload_recipient_mismatch";
inline constexpr std::string_view kAmount =
    "invalid_exact_evm_payload_authorization_value_mismatch";
inline constexpr std::string_view kTooEarly = "invalid_exact_evm_payload_authorization_valid_after";
inline constexpr std::string_view kExpired = "invalid_exact_evm_payload_authorization_valid_before";
inline constexpr std::string_view kSpent = "invalid_exact_evm_nonce_already_used";
inline constexpr std::string_view kFunds = "insufficient_funds";
inline constexpr std::string_view kRejected = "invalid_transaction_state";
inline constexpr std::string_view kBlocked = "payer_blocked";
inline constexpr std::string_view kGas = "amount_too_low";
inline constexpr std::string_view kUnsecured = "unsecured_debt_limit";
inline constexpr std::string_view kMalformed = "malformed_credential";
inline constexpr std::string_view kChallenge = "invalid_challenge";
inline constexpr std::string_view kUnbound = "payment_not_bound_to_challenge";
inline constexpr std::string_view kCard = "card_declined";
inline constexpr std::string_view kCardAction = "card_requires_action";
inline constexpr std::string_view kCardToken = "card_token_refused";
inline constexpr std::string_view kCharge = "charge_refused";
inline constexpr std::string_view kAccessKey = "access_key_refused";
// The rail refused us, and not the payer.
inline constexpr std::string_view kUnavailable = "settlement_unavailable";

}  // namespace tollbox::payment::reason

namespace tollbox::payment {

// A 402 that still lacks its offers. With no `detail`, the reason's usual one.
// For kUnavailable it is a 503.
Problem Decline(std::string_view reason, std::string_view detail = "");

// The 503 for when we could not take a payment, however good.
Problem CannotSettle(std::string_view cause);

// The 503 for an attempt that no longer owns its job.
Problem AttemptEnded();

// The 410 for a job that will never be delivered, and whose price goes back.
Problem Refunded(const std::string& job_id, bool result_lost);

}  // namespace tollbox::payment
