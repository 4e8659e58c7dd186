#include "gateway/grpc/gateway_service.h"

#include <absl/strings/ascii.h>

#include "gateway/grpc/door.h"
#include "gateway/pipeline/credentials.h"
#include "gateway/pipeline/qualify.h"
#include "libs/json/json.h"
#include "operations/catalog.h"

namespace tollbox::gateway {

void GatewayService::AddTo(rpc::Server& server) {
  server.Handle(*this, &GatewayService::RunJob, &GatewayService::ListOperations,
                &GatewayService::GetProof, &GatewayService::GetCheckpoint);
}

Task<Answer<Reply>> GatewayService::Run(const v1::RunJobRequest& received, Origin origin) {
  Answer<job::v1::Caller> caller = co_await pipeline_.Identify(origin);
  CO_RETURN_IF_REFUSED(caller);
  auto operation = Resolve(operations::Find(received.operation()));
  if (!operation) {
    co_return std::unexpected(
        co_await pipeline_.NoteIfBlocked(origin, *caller, received.operation(), operation.error()));
  }
  Answer<json::Value> arguments = ParseRequest(received.arguments_json(), "arguments_json");
  CO_RETURN_IF_REFUSED(arguments);
  Answer<std::string> agent_id = ReadAgentId(received.agent_id());
  CO_RETURN_IF_REFUSED(agent_id);
  Answer<std::string> key = ReadIdempotencyKey(received.idempotency_key());
  CO_RETURN_IF_REFUSED(key);
  const bool is_tool = (*operation)->is_tool;
  if (received.dry_run() && !is_tool) {
    co_return Refuse(400, "invalid_request", "dry_run is for tools only. Leave it out.");
  }

  caller->set_agent_id(*agent_id);
  Request request{.origin = std::move(origin),
                  .caller = *std::move(caller),
                  .operation = *operation,
                  .call = {.arguments = *arguments,
                           .dry_run = received.has_dry_run() ? received.dry_run() : is_tool,
                           .ceilings = pipeline_.settings().ceilings},
                  .sent = *arguments,
                  .redacted = (*operation)->Redact(*arguments),
                  .idempotency_key = *std::move(key)};
  CO_RETURN_IF_REFUSED(Qualify(request));
  co_return co_await pipeline_.Run(request);
}

Task<absl::StatusOr<v1::RunJobResponse>> GatewayService::RunJob(v1::RunJobRequest request,
                                                                rpc::Context& context) {
  Origin origin = OriginOf(context);
  const std::stop_callback on_cancel(context.cancelled, [latch = origin.hung_up] {
    // Setting it may end this coroutine, and this closure with it.
    Latch(latch).Set();
  });
  Answer<Reply> reply = co_await Run(request, std::move(origin));
  if (!reply) co_return ToStatus(reply.error(), context);

  v1::RunJobResponse response;
  response.set_job_id(reply->job_id);
  response.set_proof_hash(reply->proof_hash);
  response.set_proof_salt(reply->proof_salt);
  response.set_payment_protocol(reply->payment_protocol);
  response.set_charged(reply->charged);
  response.set_replayed(reply->replayed);
  response.set_latency_ms(reply->latency_ms);
  response.set_result_json(std::move(reply->result));
  for (const auto& [name, value] : reply->headers) {
    context.reply_metadata.emplace_back(absl::AsciiStrToLower(name), value);
  }
  if (!context.cancelled.stop_requested()) reply->MarkDelivered();
  co_return response;
}

Task<absl::StatusOr<v1::ListOperationsResponse>> GatewayService::ListOperations(
    v1::ListOperationsRequest, rpc::Context& context) {
  const auto caller = co_await pipeline_.Identify(OriginOf(context));
  if (!caller) co_return ToStatus(caller.error(), context);
  const auto hidden = co_await pipeline_.Hidden(*caller);
  if (!hidden) co_return ToStatus(hidden.error(), context);
  v1::ListOperationsResponse response;
  for (const operations::Operation& operation : operations::All()) {
    if (hidden->contains(operation.name)) continue;
    v1::Operation& listed = *response.add_operations();
    listed.set_name(operation.name);
    listed.set_description(operation.description);
    listed.set_input_schema_json(json::Write(operation.schema));
    listed.set_example_json(json::Write(operation.example));
  }
  co_return response;
}

Task<absl::StatusOr<v1::GetProofResponse>> GatewayService::GetProof(v1::GetProofRequest request,
                                                                    rpc::Context& context) {
  const auto caller = co_await pipeline_.Identify(OriginOf(context));
  if (!caller) co_return ToStatus(caller.error(), context);
  const auto proof = co_await pipeline_.GetProof(request.proof_hash());
  if (!proof) co_return ToStatus(proof.error(), context);
  v1::GetProofResponse response;
  response.set_receipt(proof->receipt());
  response.set_tlog_proof(proof->tlog_proof());
  co_return response;
}

Task<absl::StatusOr<v1::GetCheckpointResponse>> GatewayService::GetCheckpoint(
    v1::GetCheckpointRequest, rpc::Context& context) {
  const auto caller = co_await pipeline_.Identify(OriginOf(context));
  if (!caller) co_return ToStatus(caller.error(), context);
  const auto newest = co_await pipeline_.GetCheckpoint();
  if (!newest) co_return ToStatus(newest.error(), context);
  v1::GetCheckpointResponse response;
  response.set_checkpoint(newest->checkpoint());
  co_return response;
}

}  // namespace tollbox::gateway
