#include "ledger-svc/grpc_service.h"

#include <absl/strings/str_join.h>

#include "common/telemetry/log.h"
#include "libs/crypto/crypto.h"

namespace tollbox::ledger {
namespace {

void LogAppend(std::string_view kind, std::string_view job_ids,
               const absl::StatusOr<tree::Leaf>& leaf) {
  if (!leaf.ok()) {
    log::Warning("append failed", {{"kind", kind}, {"job_id", job_ids}, {"error", leaf.status()}});
    return;
  }
  log::Info("appended", {{"kind", kind},
                         {"job_id", job_ids},
                         {"index", leaf->index},
                         {"proof_hash", crypto::ToHex(leaf->hash)},
                         {"repeated", leaf->repeated}});
}

template <typename Response>
absl::StatusOr<Response> Acknowledge(std::string_view kind, std::string_view job_ids,
                                     const absl::StatusOr<tree::Leaf>& leaf) {
  LogAppend(kind, job_ids, leaf);
  if (!leaf.ok()) return leaf.status();
  Response response;
  response.set_proof_hash(leaf->hash);
  return response;
}

}  // namespace

Task<absl::StatusOr<v1::AppendJobResponse>> GrpcService::AppendJob(v1::AppendJobRequest request) {
  const absl::StatusOr<tree::Leaf> leaf = co_await ledger_.AppendJob(request);
  LogAppend(kJobKind, request.job_id(), leaf);
  CO_RETURN_IF_ERROR(leaf.status());

  v1::AppendJobResponse response;
  response.set_repeated(leaf->repeated);
  if (leaf->repeated) {
    CO_ASSIGN_OR_RETURN(*response.mutable_job(), co_await ledger_.GetJob(request.job_id()));
  } else {
    response.mutable_job()->set_proof_hash(leaf->hash);
    response.mutable_job()->set_payment_protocol(request.receipt().payment().protocol());
    response.mutable_job()->mutable_result()->Swap(request.mutable_result());
  }
  co_return response;
}

Task<absl::StatusOr<v1::AppendSettlementResponse>> GrpcService::AppendSettlement(
    v1::AppendSettlementRequest request) {
  co_return Acknowledge<v1::AppendSettlementResponse>(kSettlementKind,
                                                      absl::StrJoin(request.job_ids(), ","),
                                                      co_await ledger_.AppendSettlement(request));
}

Task<absl::StatusOr<v1::AppendRefundResponse>> GrpcService::AppendRefund(
    v1::AppendRefundRequest request) {
  co_return Acknowledge<v1::AppendRefundResponse>(kRefundKind, request.job_id(),
                                                  co_await ledger_.AppendRefund(request));
}

Task<absl::StatusOr<v1::AppendInputResponse>> GrpcService::AppendInput(
    v1::AppendInputRequest request) {
  co_return Acknowledge<v1::AppendInputResponse>(kInputKind, request.job_id(),
                                                 co_await ledger_.AppendInput(request));
}

Task<absl::StatusOr<v1::AppendEventResponse>> GrpcService::AppendEvent(
    v1::AppendEventRequest request) {
  co_return Acknowledge<v1::AppendEventResponse>(KindOf(request), request.job_id(),
                                                 co_await ledger_.AppendEvent(request));
}

Task<absl::StatusOr<v1::GetJobResponse>> GrpcService::GetJob(v1::GetJobRequest request) {
  v1::GetJobResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_job(), co_await ledger_.GetJob(request.job_id()));
  co_return response;
}

Task<absl::StatusOr<v1::GetProofResponse>> GrpcService::GetProof(v1::GetProofRequest request) {
  CO_ASSIGN_OR_RETURN(tree::ProvenEntry proven, co_await ledger_.Prove(request.proof_hash()));
  v1::GetProofResponse response;
  response.set_receipt(std::move(proven.entry));
  response.set_tlog_proof(std::move(proven.proof));
  co_return response;
}

Task<absl::StatusOr<v1::GetCheckpointResponse>> GrpcService::GetCheckpoint(
    v1::GetCheckpointRequest) {
  v1::GetCheckpointResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_checkpoint(), co_await ledger_.LatestCheckpoint());
  co_return response;
}

}  // namespace tollbox::ledger
