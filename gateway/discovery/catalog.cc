#include "gateway/discovery/catalog.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "libs/evm/dollars.h"
#include "libs/json/json.h"

namespace tollbox::gateway::discovery {
namespace {

using json::Array;
using json::Object;

Object Describe(const Catalog& catalog, const operations::Usage& usage) {
  Array prices;
  for (const Catalog::Price& price : catalog.PricesOf(usage)) {
    prices.emplace_back(Object{{"class", price.price_class},
                               {"amount", evm::FormatDollars(price.amount)},
                               {"varies", price.varies}});
  }
  const operations::Operation& operation = *usage.operation;
  return {{"name", operation.name},
          {"description", operation.description},
          {"route", usage.route},
          {"isTool", operation.is_tool},
          {"hasRealRun", !operation.is_tool || operation.price_classes.size() > 1},
          {"example", usage.example},
          {"prices", std::move(prices)}};
}

json::Value DescribePayment(const Catalog& catalog) {
  if (!catalog.Sells()) return nullptr;
  Array ways;
  for (const v1::WayToPay& way : catalog.tariff.ways()) {
    ways.emplace_back(
        Object{{"name", way.name()}, {"title", way.title()}, {"description", way.description()}});
  }
  return Object{{"network", catalog.tariff.network()},
                {"currency", catalog.tariff.currency()},
                {"payTo", catalog.tariff.pay_to()},
                {"ways", std::move(ways)}};
}

}  // namespace

std::vector<Catalog::Price> Catalog::PricesOf(const operations::Usage& usage) const {
  std::vector<Price> prices;
  for (const std::string& name : usage.operation->price_classes) {
    const auto found = tariff.prices().find(name);
    if (found == tariff.prices().end()) continue;
    // A class such as "credit:1.00" is one of a family, with a quantity after the colon.
    prices.push_back({.price_class = name,
                      .amount = found->second.amount(),
                      .offers = json::Parse(found->second.offers_json()).value_or(nullptr),
                      .varies = name.contains(':')});
  }
  std::ranges::stable_sort(prices, {}, &Price::amount);
  return prices;
}

bool Catalog::CostsMoney(const operations::Usage& usage) const {
  const std::vector<Price> prices = PricesOf(usage);
  return !prices.empty() && prices.back().amount > 0;
}

json::Value Summary(const Catalog& catalog) {
  Array operations;
  for (const auto& usage : catalog.usages) operations.emplace_back(Describe(catalog, usage));
  return Object{{"url", catalog.url},
                {"operations", std::move(operations)},
                {"payment", DescribePayment(catalog)}};
}

json::Value PaidResources(const Catalog& catalog) {
  Array urls;
  for (const operations::Usage& usage : catalog.usages) {
    const json::Value url = catalog.url + usage.route;
    if (!catalog.CostsMoney(usage) || usage.route.contains('{')) continue;
    if (!std::ranges::contains(urls, url)) urls.push_back(url);
  }
  return Object{{"version", 1},
                {"resources", std::move(urls)},
                {"instructions", absl::StrCat("POST to a resource with no body for its offers. ",
                                              catalog.url, "/llms.txt says how to call each.")}};
}

}  // namespace tollbox::gateway::discovery
