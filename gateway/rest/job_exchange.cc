#include "gateway/rest/job_exchange.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "gateway/request/credentials.h"
#include "gateway/request/qualify.h"
#include "gateway/rest/warnings.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"

namespace tollbox::gateway::rest {
namespace {

using json::Object;
using operations::Operation;

Object Envelope(const Request& request, const Reply& reply) {
  Object envelope = {{"jobId", reply.job_id},         {"proofHash", reply.proof_hash},
                     {"proofSalt", reply.proof_salt}, {"paymentProtocol", reply.payment_protocol},
                     {"charged", reply.charged},      {"replayed", reply.replayed},
                     {"latencyMs", reply.latency_ms}};
  if (const auto enclose = request.operation->enclose) {
    envelope.append_range(
        enclose(request.call, {reply.job_id, reply.result, reply.payment, reply.reference}));
  }
  envelope.append_range(reply.private_fields);
  return envelope;
}

// An operation that takes no unknown field takes no query either: it would be silently dropped.
Answer<> CheckQuery(const http::Request& received, const Operation* operation) {
  const bool strict = operation != nullptr && operation->schema["additionalProperties"] == false;
  if (!strict || received.query.empty()) return {};
  return Refuse(ProblemKind::kInvalid, "invalid_request",
                "This route takes no query. Put it all in the body.");
}

}  // namespace

Task<Answer<Request>> ReadJobRequest(const Pipeline& pipeline, const Operation* quoted,
                                     http::Request received) {
  Answer<job::v1::Caller> caller = co_await pipeline.Identify(received.origin);
  CO_RETURN_IF_REFUSED(caller);
  CO_RETURN_IF_REFUSED(CheckQuery(received, quoted));
  const bool blank = absl::StripAsciiWhitespace(received.body).empty();
  Answer<json::Value> body = blank ? Object() : ParseRequest(received.body, "The body");
  CO_RETURN_IF_REFUSED(body);
  if (quoted != nullptr && body->AsObject()->empty()) {
    CO_RETURN_IF_REFUSED(co_await pipeline.Quote(received.origin, *caller, *quoted));
  }

  // An empty body asks for a quote, which any body may answer. A compressed one is no longer here.
  if (caller->billing() != job::v1::BILLING_INTERNAL && !body->AsObject()->empty() &&
      FindHeader(received.origin.headers, "content-encoding").empty()) {
    received.origin.body_digest = crypto::Sha256({received.body});
  }

  Answer<std::string> agent_id = ReadAgentId((*body)["agentId"]);
  CO_RETURN_IF_REFUSED(agent_id);
  caller->set_agent_id(*agent_id);
  Answer<std::string> key =
      ReadIdempotencyKey(FindHeader(received.origin.headers, "idempotency-key"));
  CO_RETURN_IF_REFUSED(key);
  co_return Request{.origin = std::move(received.origin),
                    .caller = *std::move(caller),
                    .call = {.ceilings = pipeline.settings().ceilings},
                    .sent = *std::move(body),
                    .idempotency_key = *std::move(key),
                    .warnings = IgnoredInQuery(received.query, {})};
}

// The stored text is wrapped as it is, so that every reply holds what the receipt covers.
std::string ReplyText(const Request& request, const Reply& reply) {
  const std::string envelope = json::Write(Envelope(request, reply));
  return absl::StrCat(std::string_view(reply.result).substr(0, reply.result.size() - 1), ",",
                      std::string_view(envelope).substr(1));
}

Task<Answer<http::Response>> RespondWith(Pipeline& pipeline, Request request,
                                         Pipeline::Runner run) {
  if (request.operation->streams && WantsEvents(request.origin)) {
    std::shared_ptr<Feed> feed = pipeline.Stream(request, std::move(run));
    co_return co_await StreamEvents(std::move(request), std::move(feed));
  }
  // The envelope needs no more than this.
  const Request asked{.operation = request.operation, .call = request.call};
  Answer<Reply> reply = co_await run(std::move(request));
  CO_RETURN_IF_REFUSED(reply);
  http::Response response = http::TextResponse(ReplyText(asked, *reply), "application/json");
  response.headers.append_range(reply->headers);
  if (reply->replayed) response.headers.emplace_back("Idempotency-Replayed", "true");
  response.on_delivered = [delivered = Reply{.lease = reply->lease}] { delivered.MarkDelivered(); };
  co_return response;
}

}  // namespace tollbox::gateway::rest
