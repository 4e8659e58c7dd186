#include "gateway/discovery/catalog.h"
#include "gateway/discovery/routes.h"
#include "gateway/request/qualify.h"
#include "operations/accounts/credits.h"

namespace tollbox::gateway::discovery {
namespace {

Task<Answer<Catalog>> CatalogFor(const Pipeline& pipeline, const Services& services,
                                 const Origin& origin) {
  Answer<job::v1::Caller> caller = co_await pipeline.Identify(origin);
  CO_RETURN_IF_REFUSED(caller);
  Answer<std::set<std::string>> hidden = co_await pipeline.Hidden(*caller);
  CO_RETURN_IF_REFUSED(hidden);
  if (pipeline.settings().keys_required) hidden->insert(operations::Credits().name);

  Catalog catalog{.url = pipeline.settings().public_url};
  catalog.ceilings = pipeline.settings().ceilings;
  ApplyGrant(caller->ceilings(), catalog.ceilings);
  v1::GetTariffRequest request;
  for (const operations::Usage& usage : operations::Usages()) {
    if (hidden->contains(usage.operation->name)) continue;
    catalog.usages.push_back(usage);
    for (const std::string& name : usage.operation->price_classes) request.add_price_classes(name);
  }
  auto tariff = co_await services.payment.Ask<v1::GetTariffResponse>(request);
  CO_RETURN_IF_REFUSED(tariff);
  catalog.tariff = *std::move(tariff);
  co_return catalog;
}

using Writer = http::Response (*)(const Catalog& catalog);

template <json::Value (*kDocument)(const Catalog&)>
http::Response AsJson(const Catalog& catalog) {
  return http::JsonResponse(kDocument(catalog));
}

Task<Answer<http::Response>> Serve(const Pipeline& pipeline, const Services& services, Writer write,
                                   http::Request request) {
  co_return (co_await CatalogFor(pipeline, services, request.origin)).transform(write);
}

}  // namespace

void AddDocumentRoutes(http::Router& router, const Pipeline& pipeline, const Services& services) {
  const auto add = [&](const char* path, Writer write) {
    router.Add(
        {"GET", path, 0, std::bind_front(Serve, std::cref(pipeline), std::cref(services), write)});
  };
  add("/openapi.json", AsJson<OpenApi>);
  add("/llms.txt", [](const Catalog& catalog) { return http::TextResponse(LlmsText(catalog)); });
  add("/catalog.json", AsJson<Summary>);
  add("/.well-known/x402", AsJson<PaidResources>);
}

}  // namespace tollbox::gateway::discovery
