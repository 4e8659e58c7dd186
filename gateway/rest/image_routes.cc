#include <map>

#include "gateway/rest/routes.h"

namespace tollbox::gateway::rest {
namespace {

using json::Object;

Object Describe(const executor::v1::ImageState& image) {
  const std::map<std::string, std::string> packages(image.packages().begin(),
                                                    image.packages().end());
  return {{"name", image.name()},
          {"digest", image.digest().empty() ? json::Value() : image.digest()},
          {"packages", Object(packages.begin(), packages.end())}};
}

Task<Answer<http::Response>> ListImages(const Pipeline& pipeline, http::Request request) {
  const Answer<job::v1::Caller> caller = co_await pipeline.Identify(request.origin);
  if (!caller) co_return std::unexpected(caller.error());
  const Answer<Sandboxes::Description> offer = co_await pipeline.sandboxes().Describe(*caller);
  if (!offer) co_return std::unexpected(offer.error());
  json::Array images;
  for (const auto& image : (*offer)->images()) images.emplace_back(Describe(image));
  co_return http::JsonResponse(Object{{"images", std::move(images)}});
}

}  // namespace

void AddImageRoutes(http::Router& router, const Pipeline& pipeline) {
  router.Add({"GET", "/images", 0, std::bind_front(ListImages, std::cref(pipeline))});
}

}  // namespace tollbox::gateway::rest
