#include "gateway/rest/routes.h"

namespace tollbox::gateway::rest {
namespace {

Task<Answer<http::Response>> GetProof(const Pipeline& pipeline, http::Request request) {
  CO_RETURN_IF_REFUSED(co_await pipeline.Identify(request.origin));
  auto proof = co_await pipeline.GetProof(request.parameter);
  CO_RETURN_IF_REFUSED(proof);
  co_return http::JsonResponse(
      json::Object{{"receipt", proof->receipt()}, {"tlogProof", proof->tlog_proof()}});
}

Task<Answer<http::Response>> GetCheckpoint(const Pipeline& pipeline, http::Request request) {
  CO_RETURN_IF_REFUSED(co_await pipeline.Identify(request.origin));
  auto newest = co_await pipeline.GetCheckpoint();
  CO_RETURN_IF_REFUSED(newest);
  co_return http::TextResponse(newest->checkpoint());
}

}  // namespace

void AddLogRoutes(http::Router& router, const Pipeline& pipeline) {
  router.Add({"GET", "/proofs/{proofHash}", 0, std::bind_front(GetProof, std::cref(pipeline))});
  router.Add({"GET", "/log/checkpoint", 0, std::bind_front(GetCheckpoint, std::cref(pipeline))});
}

}  // namespace tollbox::gateway::rest
