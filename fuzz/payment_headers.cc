// x402 and MPP. An input is tried as a header, as the JSON inside one, and as MCP's `_meta`; and as
// the payload that answers a real challenge, which no mutation could sign.

#include <absl/log/absl_check.h>
#include <absl/strings/escaping.h>

#include "fuzz/target.h"
#include "libs/json/json.h"
#include "libs/text/text.h"
#include "payment-svc/protocols/mpp.h"
#include "payment-svc/protocols/x402.h"
#include "payment-svc/rails/eip3009/charge.h"
#include "payment-svc/rails/stripe/charge.h"
#include "payment-svc/rails/tempo/charge.h"

namespace tollbox::fuzz {
namespace {

using payment::Headers;

constexpr char kSecret[] = "only for fuzzing";

void CheckRead(const payment::Protocol& protocol, const Headers& headers) {
  if (!protocol.IsIn(headers)) return;
  const Answer<payment::Presented> read = protocol.Read(headers);
  if (!read) {
    ABSL_CHECK(read.error().status() == 400 || read.error().status() == 402);
    ABSL_CHECK(!read.error().detail().empty() && text::IsValidUtf8(read.error().detail()));
  } else if (const std::string& stored = read->credential; read->method == "eip3009") {
    // What is settled later must be what was checked now.
    ABSL_CHECK(payment::SignedAuthorization::Deserialize(stored).Serialize() == stored);
  } else if (read->method == "stripe") {
    ABSL_CHECK(payment::CardToken::Deserialize(stored).Serialize() == stored);
  }
}

void CheckHeaders(const Headers& headers) {
  static const evm::Network& network = *evm::FindNetwork("base-sepolia");
  static const payment::Mpp mpp(
      kSecret,
      {payment::EvmCharge(network.usdc, {}), payment::TempoCharge(network.usdc, {}),
       payment::StripeCharge("profile")},
      absl::UnixEpoch);
  CheckRead(payment::X402(1, network, {}), headers);
  CheckRead(payment::X402(2, network, {}), headers);
  CheckRead(mpp, headers);
}

void CheckValue(const std::string& value) {
  Headers headers;
  payment::AddHeader(headers, "x-payment", value);
  payment::AddHeader(headers, "payment-signature", value);
  payment::AddHeader(headers, "authorization", "Payment " + value);
  CheckHeaders(headers);
}

json::Value IssuedChallenge(std::string_view method) {
  payment::Challenge challenge{.realm = "example.com",
                               .method = std::string(method),
                               .intent = "charge",
                               .request = payment::EncodeForMpp(json::Object{{"amount", "10000"}}),
                               .expires = "2030-01-01T00:00:00Z"};
  challenge.id = challenge.IdUnder(kSecret);
  return challenge.ToJson();
}

}  // namespace

void Try(std::string_view input) {
  CheckValue(std::string(input));
  CheckValue(absl::Base64Escape(input));
  const absl::StatusOr<json::Value> value = json::Parse(input);
  if (!value.ok()) return;
  ABSL_CHECK_EQ(json::Canonical(json::Parse(json::Write(*value)).value()), json::Canonical(*value));

  Headers by_mcp;
  payment::AddMcpMeta(by_mcp, *value);
  CheckHeaders(by_mcp);
  const json::Value answer =
      json::Object{{"challenge", IssuedChallenge((*value)["method"].Text())}, {"payload", *value}};
  CheckValue(payment::EncodeForMpp(answer));
}

}  // namespace tollbox::fuzz
