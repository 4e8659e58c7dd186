#pragma once

#include <absl/status/statusor.h>

#include "common/async/task.h"
#include "ledger-svc/ledger.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::ledger {

// The handlers of tollbox.ledger.v1.LedgerService.
class GrpcService {
 public:
  explicit GrpcService(Ledger& ledger) : ledger_(ledger) {}

  Task<absl::StatusOr<v1::AppendJobResponse>> AppendJob(v1::AppendJobRequest request);
  Task<absl::StatusOr<v1::AppendSettlementResponse>> AppendSettlement(
      v1::AppendSettlementRequest request);
  Task<absl::StatusOr<v1::AppendRefundResponse>> AppendRefund(v1::AppendRefundRequest request);
  Task<absl::StatusOr<v1::AppendInputResponse>> AppendInput(v1::AppendInputRequest request);
  Task<absl::StatusOr<v1::AppendEventResponse>> AppendEvent(v1::AppendEventRequest request);
  Task<absl::StatusOr<v1::GetJobResponse>> GetJob(v1::GetJobRequest request);
  Task<absl::StatusOr<v1::GetProofResponse>> GetProof(v1::GetProofRequest request);
  Task<absl::StatusOr<v1::GetCheckpointResponse>> GetCheckpoint(v1::GetCheckpointRequest request);

 private:
  Ledger& ledger_;
};

}  // namespace tollbox::ledger
