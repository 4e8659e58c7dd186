#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// An MPP challenge, with each parameter as it travels. Absent ones are empty.
struct Challenge {
  // From a credential's echo of it.
  static Challenge FromJson(const json::Value& echo);

  // The id that binds the other parameters, so that no challenge need be stored.
  std::string IdUnder(std::string_view secret) const;
  // The value of WWW-Authenticate.
  std::string ToHeader() const;
  json::Value ToJson() const;

  std::string id;
  std::string realm;
  std::string method;
  std::string intent;
  std::string request;
  std::string expires;
  std::string digest;
  std::string opaque;
  // Where the credential should go. Older clients drop it from their echo, so it is not bound.
  std::string header;
};

// Canonical JSON in unpadded base64url, as MPP carries objects.
std::string EncodeForMpp(const json::Value& value);

// How a rail is offered and paid in MPP, with the intent `charge`.
struct Charge {
  // The method, as MPP names it and as our records do.
  std::string name;
  std::string_view method;
  // Completes "Answer a challenge ...".
  std::string description;
  // The challenge's request for an amount. Null if this method cannot pay it.
  std::function<json::Value(int64_t amount)> request;
  // Reads a payload into the credential that the rail stores, and checks that it answers this
  // challenge, whose request asked for `asked` in the method's own units.
  Answer<std::string> (*read)(const Challenge& challenge, int64_t asked,
                              const json::Value& payload);
};

// For charges: the request for a token's transfer, and the refusal of another amount.
json::Value TransferRequest(const evm::Domain& token, const evm::Address& pay_to, int64_t amount,
                            json::Value details);
std::unexpected<Problem> WrongAmount(int64_t asked);

// The Machine Payments Protocol: HTTP's `Payment` authentication scheme, with the intent `charge`.
class Mpp final : public Protocol {
 public:
  Mpp(std::string secret, std::vector<Charge> charges, Clock clock)
      : secret_(std::move(secret)), charges_(std::move(charges)), clock_(std::move(clock)) {}

  std::string_view name() const override { return "mpp"; }
  void Offer(const Quote& quote, json::Value& body, Headers& headers) const override;
  bool IsIn(const Headers& headers) const override;
  Answer<Presented> Read(const Headers& headers) const override;
  void Acknowledge(const Payment& paid, const Headers& request, Headers& headers) const override;
  void OfferByMcp(const Quote& quote, json::Value& content, json::Value& meta) const override;
  json::Object AcknowledgeByMcp(const Payment& paid,
                                const json::Value& request_meta) const override;

 private:
  std::vector<Challenge> Challenges(const Quote& quote) const;
  Problem Unsupported() const;
  json::Value ReceiptOf(const Payment& paid, const json::Value& credential) const;

  const std::string secret_;
  const std::vector<Charge> charges_;
  const Clock clock_;
};

}  // namespace tollbox::payment
