#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <map>

#include "gateway/rest/routes.h"
#include "libs/tlog/encoding.h"
#include "libs/tlog/tile.h"
#include "tollbox/tiles/v1/tiles.pb.h"

namespace tollbox::gateway::rest {
namespace {

// Where a key is needed, a shared cache would hand the log to those who have none.
http::Response Immutable(http::Response response, const Settings& settings) {
  response.headers.emplace_back(
      "Cache-Control",
      absl::StrCat(settings.keys_required ? "private" : "public", ", max-age=31536000, immutable"));
  return response;
}

template <typename Response>
Task<Answer<Response>> AskLog(const Service& ledger, const google::protobuf::Message& request) {
  absl::StatusOr<Response> response =
      co_await ledger.client().Call<Response>(request, kCallTimeout);
  if (response.ok()) co_return *std::move(response);
  if (!absl::IsNotFound(response.status())) {
    co_return std::unexpected(ledger.Broken(request, response.status()));
  }
  co_return Refuse(ProblemKind::kNotFound, "not_found",
                   absl::StrCat("That is past the end: ", response.status().message(),
                                ". /log/checkpoint gives its size."));
}

Task<Answer<http::Response>> GetProof(const Pipeline& pipeline, const http::Request& request) {
  auto proof = co_await pipeline.GetProof(request.parameter);
  CO_RETURN_IF_REFUSED(proof);
  co_return http::JsonResponse(
      json::Object{{"receipt", proof->receipt()}, {"tlogProof", proof->tlog_proof()}});
}

Task<Answer<http::Response>> GetCheckpoint(const Pipeline& pipeline, const http::Request&) {
  auto newest = co_await pipeline.GetCheckpoint();
  CO_RETURN_IF_REFUSED(newest);
  co_return http::TextResponse(newest->checkpoint());
}

Task<Answer<http::Response>> GetTile(const Pipeline& pipeline, const http::Request& request) {
  if (!tlog::Tile::Parse(request.parameter)) {
    co_return Refuse(ProblemKind::kNotFound, "not_found",
                     "No tile has that name. Tiles are named as in /log/tile/0/x001/234, "
                     "/log/tile/1/000.p/17 and /log/tile/entries/005.");
  }
  tiles::v1::GetTileRequest wanted;
  wanted.set_path(request.parameter);
  auto tile = co_await AskLog<tiles::v1::GetTileResponse>(pipeline.ledger(), wanted);
  CO_RETURN_IF_REFUSED(tile);
  co_return Immutable(
      http::TextResponse(std::move(*tile->mutable_content()), "application/octet-stream"),
      pipeline.settings());
}

Task<Answer<http::Response>> GetConsistency(const Pipeline& pipeline,
                                            const http::Request& request) {
  std::map<std::string_view, uint64_t> sizes;
  for (const std::string_view field : absl::StrSplit(request.query, '&')) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(field, '=');
    sizes[parts.first] = tlog::ParseDecimal(parts.second).value_or(0);
  }
  const uint64_t from = sizes["from"];
  const uint64_t to = sizes["to"];
  if (from == 0 || from > to) {
    co_return Refuse(ProblemKind::kInvalid, "invalid_request",
                     "Give two sizes of the log, as in ?from=3&to=7, with from between 1 and to.");
  }
  tiles::v1::GetConsistencyRequest wanted;
  wanted.set_old_size(from);
  wanted.set_new_size(to);
  auto proof = co_await AskLog<tiles::v1::GetConsistencyResponse>(pipeline.ledger(), wanted);
  CO_RETURN_IF_REFUSED(proof);
  json::Array hashes;
  for (const std::string& hash : proof->hashes()) hashes.emplace_back(absl::Base64Escape(hash));
  co_return Immutable(
      http::JsonResponse(json::Object{{"from", from}, {"to", to}, {"hashes", std::move(hashes)}}),
      pipeline.settings());
}

Task<Answer<http::Response>> ListHandovers(const Pipeline& pipeline, const http::Request&) {
  auto listed = co_await pipeline.ledger().Ask<tiles::v1::ListHandoversResponse>(
      tiles::v1::ListHandoversRequest());
  CO_RETURN_IF_REFUSED(listed);
  json::Array handovers;
  for (const tiles::v1::Handover& handover : listed->handovers()) {
    handovers.emplace_back(
        json::Object{{"receipt", handover.receipt()}, {"tlogProof", handover.tlog_proof()}});
  }
  co_return http::JsonResponse(json::Object{{"handovers", std::move(handovers)}});
}

using Handler = Task<Answer<http::Response>> (*)(const Pipeline&, const http::Request&);

Task<Answer<http::Response>> Admit(Handler handler, const Pipeline& pipeline,
                                   http::Request request) {
  CO_RETURN_IF_REFUSED(co_await pipeline.Identify(request.origin));
  co_return co_await handler(pipeline, request);
}

}  // namespace

void AddLogRoutes(http::Router& router, const Pipeline& pipeline) {
  const auto add = [&](const char* path, Handler handler) {
    router.Add({"GET", path, 0, std::bind_front(Admit, handler, std::cref(pipeline))});
  };
  add("/proofs/{proofHash}", GetProof);
  add("/log/checkpoint", GetCheckpoint);
  add("/log/tile/{tile}", GetTile);
  add("/log/consistency", GetConsistency);
  add("/log/handovers", ListHandovers);
}

}  // namespace tollbox::gateway::rest
