#include <absl/strings/ascii.h>

#include "gateway/grpc/door.h"
#include "gateway/grpc/services.h"
#include "gateway/request/credentials.h"
#include "gateway/request/qualify.h"
#include "libs/json/json.h"
#include "operations/catalog/catalog.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using operations::Operation;

bool NeedsSessions(const Operation* operation) {
  return std::ranges::contains(operations::SessionOperations(), operation);
}

// All() and the jobs of sessions.
std::vector<const Operation*> Offered() {
  std::vector<const Operation*> offered;
  for (const Operation& operation : operations::All()) offered.push_back(&operation);
  for (const Operation* operation : operations::SessionOperations()) {
    if (operation->render != nullptr) offered.push_back(operation);
  }
  return offered;
}

absl::StatusOr<const Operation*> FindOffered(std::string_view name) {
  const std::vector<const Operation*> offered = Offered();
  const auto found = std::ranges::find(offered, name, &Operation::name);
  return found == offered.end() ? operations::Find(name) : *found;
}

SessionRef SessionOf(const v1::RunJobRequest& request) {
  return {.id = request.session().id(), .token = request.session().token()};
}

auto WatchForHangUp(const rpc::Context& context, const Origin& origin) {
  return std::stop_callback(context.cancelled, [latch = origin.hung_up] {
    // Setting it may end the handler, and this closure with it.
    Latch(latch).Set();
  });
}

void Acknowledge(const Headers& headers, rpc::Context& context) {
  for (const auto& [name, value] : headers) {
    context.reply_metadata.emplace_back(absl::AsciiStrToLower(name), value);
  }
}

v1::RunJobResponse ResponseOf(Reply& reply) {
  v1::RunJobResponse response;
  response.set_job_id(reply.job_id);
  response.set_proof_hash(reply.proof_hash);
  response.set_proof_salt(reply.proof_salt);
  response.set_payment_protocol(reply.payment_protocol);
  response.set_charged(reply.charged);
  response.set_replayed(reply.replayed);
  response.set_latency_ms(reply.latency_ms);
  response.set_result_json(std::move(reply.result));
  response.set_session_token(json::Value(reply.private_fields)["sessionToken"].Text());
  return response;
}

}  // namespace

void GatewayService::AddTo(rpc::Server& server) {
  server.Handle(*this, &GatewayService::RunJob, &GatewayService::StreamJob,
                &GatewayService::ListOperations, &GatewayService::GetProof,
                &GatewayService::GetCheckpoint);
}

Task<Answer<Request>> GatewayService::Read(const v1::RunJobRequest& received, Origin origin) {
  Answer<job::v1::Caller> caller = co_await pipeline_.Identify(origin);
  CO_RETURN_IF_REFUSED(caller);
  auto operation = Resolve(FindOffered(received.operation()));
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
    co_return Refuse(ProblemKind::kInvalid, "invalid_request",
                     "dry_run is for tools only. Leave it out.");
  }
  if (received.has_session() && !(*operation)->in_session) {
    co_return Refuse(ProblemKind::kInvalid, "invalid_request",
                     "session is only for a job in one. Leave it out.");
  }

  caller->set_agent_id(*agent_id);
  co_return Request{.origin = std::move(origin),
                    .caller = *std::move(caller),
                    .operation = *operation,
                    .call = {.arguments = *arguments,
                             .dry_run = received.has_dry_run() ? received.dry_run() : is_tool,
                             .ceilings = pipeline_.settings().ceilings},
                    .sent = *arguments,
                    .redacted = (*operation)->Redact(*arguments),
                    .idempotency_key = *std::move(key),
                    .warnings = IgnoredArguments(**operation, *arguments)};
}

Task<Answer<Reply>> GatewayService::Run(SessionRef session, Request request) {
  if (NeedsSessions(request.operation))
    co_return co_await sessions_.Run(std::move(request), std::move(session));
  CO_RETURN_IF_REFUSED(Qualify(request));
  co_return co_await pipeline_.Run(request);
}

Task<absl::StatusOr<v1::RunJobResponse>> GatewayService::RunJob(v1::RunJobRequest request,
                                                                rpc::Context& context) {
  Origin origin = OriginOf(context);
  const auto watch = WatchForHangUp(context, origin);
  Answer<Request> job = co_await Read(request, std::move(origin));
  if (!job) co_return ToStatus(job.error(), context);
  Answer<Reply> reply = co_await Run(SessionOf(request), *std::move(job));
  if (!reply) co_return ToStatus(reply.error(), context);

  v1::RunJobResponse response = ResponseOf(*reply);
  CO_RETURN_IF_ERROR(KeepReply(response, context));
  Acknowledge(reply->headers, context);
  if (!context.cancelled.stop_requested()) reply->MarkDelivered();
  co_return response;
}

Task<absl::Status> GatewayService::StreamJob(v1::StreamJobRequest request,
                                             rpc::Writer<v1::StreamJobResponse> out,
                                             rpc::Context& context) {
  Origin origin = OriginOf(context);
  const auto watch = WatchForHangUp(context, origin);
  Answer<Request> job = co_await Read(request.job(), std::move(origin));
  if (job && !job->operation->streams) {
    job = Refuse(ProblemKind::kInvalid, "invalid_request",
                 "Only exec, sandbox_exec and sandbox_code stream. Call RunJob for the rest.");
  }
  if (!job) co_return ToStatus(job.error(), context);

  // It is followed to its end even if the client has gone, as RunJob is.
  const std::shared_ptr<Feed> feed = pipeline_.Stream(
      *std::move(job), std::bind_front(&GatewayService::Run, this, SessionOf(request.job())));
  for (bool acknowledged = false;;) {
    Feed::Event event = *co_await feed->Next(absl::InfiniteDuration());
    v1::StreamJobResponse message;
    if (const auto* started = std::get_if<Feed::Started>(&event)) {
      Acknowledge(started->headers, context);
      acknowledged = true;
      message.set_started(started->job_id);
      co_await out.Write(message);
    } else if (const auto* output = std::get_if<Feed::Output>(&event)) {
      message.set_standard_output(output->standard_output);
      if (!output->standard_output.empty()) co_await out.Write(message);
      message.set_standard_error(output->standard_error);
      if (!output->standard_error.empty()) co_await out.Write(message);
    } else {
      Answer<Reply>& reply = std::get<Answer<Reply>>(event);
      if (!reply) co_return ToStatus(reply.error(), context);
      if (!acknowledged) Acknowledge(reply->headers, context);
      *message.mutable_result() = ResponseOf(*reply);
      CO_RETURN_IF_ERROR(KeepReply(message, context));
      if (co_await out.Write(message)) reply->MarkDelivered();
      co_return absl::OkStatus();
    }
  }
}

Task<absl::StatusOr<v1::ListOperationsResponse>> GatewayService::ListOperations(
    v1::ListOperationsRequest, rpc::Context& context) {
  const auto caller = co_await pipeline_.Identify(OriginOf(context));
  if (!caller) co_return ToStatus(caller.error(), context);
  const auto hidden = co_await pipeline_.Hidden(*caller);
  if (!hidden) co_return ToStatus(hidden.error(), context);
  v1::ListOperationsResponse response;
  for (const Operation* operation : Offered()) {
    if (hidden->contains(operation->name)) continue;
    v1::Operation& listed = *response.add_operations();
    listed.set_name(operation->name);
    listed.set_description(operation->description);
    listed.set_input_schema_json(json::Write(operation->schema));
    listed.set_example_json(json::Write(operation->example));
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
