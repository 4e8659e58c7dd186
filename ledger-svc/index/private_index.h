#pragma once

#include <span>
#include <string>
#include <string_view>

#include "common/postgres/transaction.h"
#include "ledger-svc/log/entry.h"

// Who ran what, and which payment paid for it. Unlike the log, this is for the operator alone.
namespace tollbox::ledger::private_index {

// A label that a caller typed is cut to 256 bytes, and a NUL in it becomes U+FFFD.
std::string AsStored(std::string_view label);

void Insert(postgres::Transaction& transaction, std::span<const Written> written);

}  // namespace tollbox::ledger::private_index
