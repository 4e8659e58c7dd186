#pragma once

#include <string>
#include <vector>

#include "gateway/discovery/catalog.h"
#include "operations/catalog/usage.h"
#include "tollbox/discovery/v1/discovery.pb.h"

namespace tollbox::gateway::discovery {

namespace v1 = tollbox::discovery::v1;

// What one caller is offered. Every discovery document is made from this.
struct Catalog {
  struct Price {
    std::string price_class;
    // In millionths of a dollar.
    int64_t amount = 0;
    json::Value offers;
    // The request chooses the amount, and this is only what a probe is quoted.
    bool varies = false;
  };

  bool Sells() const { return !tariff.ways().empty(); }
  // Cheapest first. There are none if payments are off.
  std::vector<Price> PricesOf(const operations::Usage& usage) const;
  bool CostsMoney(const operations::Usage& usage) const;

  // With no slash at the end.
  std::string url;
  // Less those that the caller's policy hides.
  std::vector<operations::Usage> usages;
  v1::GetTariffResponse tariff;
  // The gateway's, or where it has its own, the caller's key's.
  operations::Ceilings ceilings;
};

// /catalog.json.
json::Value Summary(const Catalog& catalog);

// /.well-known/x402: the URLs that answer a directory's probe with an offer.
json::Value PaidResources(const Catalog& catalog);

// /llms.txt: all that a model needs in order to call this server, in Markdown.
std::string LlmsText(const Catalog& catalog);

// The OpenAPI 3.1 document: what openapi/*.yaml says, completed from the catalog.
// openapi/base.yaml explains which parts come from where.
json::Value OpenApi(const Catalog& catalog);

}  // namespace tollbox::gateway::discovery
