#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string_view>

#include "common/postgres/transaction.h"
#include "tollbox/history/v1/history.pb.h"

// Reads the private index. history.proto gives the contracts.
namespace tollbox::ledger::private_index {

// InvalidArgument: a filter or the page token is malformed.
absl::StatusOr<history::v1::SearchJobsResponse> Search(
    postgres::Transaction& transaction, const history::v1::SearchJobsRequest& request);

absl::StatusOr<history::v1::GetStoryResponse> Story(postgres::Transaction& transaction,
                                                    std::string_view proof_hash, absl::Time now);

history::v1::GetRevenueResponse Revenue(postgres::Transaction& transaction,
                                        const history::v1::Period& period);

}  // namespace tollbox::ledger::private_index
