#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <span>
#include <string>
#include <string_view>

#include "common/postgres/transaction.h"
#include "ledger-svc/log/entry.h"
#include "tollbox/history/v1/history.pb.h"

// Who ran what, and which payment paid for it. Unlike the log, this is for the operator alone.

namespace tollbox::ledger::private_index {

// A label that a caller typed is cut to 256 bytes, and a NUL in it becomes U+FFFD.
std::string AsStored(std::string_view label);

void Insert(postgres::Transaction& transaction, std::span<const Written> written);

// history.proto gives the contracts of these three.

// InvalidArgument: a filter or the page token is malformed.
absl::StatusOr<history::v1::SearchJobsResponse> Search(
    postgres::Transaction& transaction, const history::v1::SearchJobsRequest& request);

absl::StatusOr<history::v1::GetStoryResponse> Story(postgres::Transaction& transaction,
                                                    std::string_view proof_hash, absl::Time now);

history::v1::GetRevenueResponse Revenue(postgres::Transaction& transaction,
                                        const history::v1::Period& period);

}  // namespace tollbox::ledger::private_index
