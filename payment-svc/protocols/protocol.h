#pragma once

#include <google/protobuf/repeated_ptr_field.h>

#include <string>
#include <string_view>

#include "libs/evm/usdc.h"
#include "libs/json/value.h"
#include "payment-svc/records/payment.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::payment {

inline constexpr std::string_view kEip3009Method = "eip3009";

// An EIP-3009 authorization, which x402 and MPP both carry.
struct SignedAuthorization {
  // As it is stored.
  std::string Serialize() const;
  static SignedAuthorization Deserialize(std::string_view bytes);

  // False for a smart wallet's signature, which only the chain can judge, and for a wrong one.
  bool IsSignedByKey(const evm::Domain& token) const;
  // The call to the token, in the form for a key. REQUIRES: the signature has a key's form.
  std::string KeyCallData() const;

  evm::TransferAuthorization authorization;
  std::string signature;
};

using Headers = google::protobuf::RepeatedPtrField<job::v1::Header>;

// What a 402 asks for.
struct Quote {
  const v1::Purchase& purchase;
  int64_t amount = 0;
  // How long a payment should stay good.
  absl::Duration validity;
  // Why the last one was refused. Empty if there was none.
  std::string reason;
  bool by_mcp = false;
};

// A payment, taken out of its envelope.
struct Presented {
  // A key's grant cannot be shed by paying its offer without the key. This is no 402, since a
  // client would pay the fresh offer.
  Answer<> CheckCaller(const job::v1::Caller& caller) const;
  // Whether its offer can still buy this. If not, it is good only as a repeat.
  Answer<> CheckOffer(const v1::Purchase& purchase, absl::Time now) const;

  // The method of the rail that takes it, and the credential in the form that this rail stores.
  std::string method;
  std::string credential;
  // The protocol's own form of an idempotency key, if it has one.
  std::string identifier;
  // A random value of the offer, which the client echoed and no rail is told. Empty if it did not.
  std::string offer_secret;
  // What it can prove of the offer that it answers.
  absl::Time offer_expires = absl::InfiniteFuture();
  std::string offered_to_key;
  // As ContentDigest gives it. Empty if the offer was for any body.
  std::string offered_for_body;
};

// An envelope for offers, payments and their acknowledgements. It moves no money, and does no I/O.
class Protocol {
 public:
  virtual ~Protocol() = default;

  // As receipts and replies name it.
  virtual std::string_view name() const = 0;
  // Adds its part to the one 402 that serves every client.
  virtual void Offer(const Quote& quote, json::Value& body, Headers& headers) const = 0;
  // Whether the request holds its payment, in a header or in MCP's `_meta`.
  virtual bool IsIn(const Headers& headers) const = 0;
  // REQUIRES: IsIn(headers).
  virtual Answer<Presented> Read(const Headers& headers) const = 0;
  virtual void Acknowledge(const Payment& paid, const Headers& request, Headers& headers) const = 0;

  // MCP has a result's structured content and its `_meta` in place of a body and headers.
  virtual void OfferByMcp(const Quote& quote, json::Value& content, json::Value& meta) const = 0;
  virtual json::Object AcknowledgeByMcp(const Payment& paid,
                                        const json::Value& request_meta) const = 0;
};

// `name` is lower case. Empty if there is no such header.
std::string_view FindHeader(const Headers& headers, std::string_view name);
void AddHeader(Headers& headers, std::string_view name, std::string_view value);

// With its port, if it names one.
std::string HostOf(std::string_view url);
std::string Rfc3339(absl::Time time);
// Of the request's body, as RFC 9530 writes it. Empty if offers are not to be bound to the body.
std::string ContentDigest(const v1::Purchase& purchase);

// The request's `_meta`. Null unless it came by MCP.
json::Value McpMeta(const Headers& headers);
void AddMcpMeta(Headers& headers, const json::Value& meta);

// A JSON object in base64 of either alphabet, padded or not. `what` names it in the 400.
Answer<json::Value> DecodeObject(std::string_view base64, std::string_view what);

// From the members that every protocol gives an EIP-3009 authorization.
Answer<SignedAuthorization> ReadAuthorization(const json::Value& fields,
                                              const json::Value& signature);

}  // namespace tollbox::payment
