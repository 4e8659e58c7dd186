#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/postgres/transaction.h"
#include "libs/tlog/merkle.h"

// Reads subtrees' hashes, with one statement and no check. One that is missing comes back empty.
namespace tollbox::ledger::nodes {

// A subtree's hash is stored with its last leaf.
int64_t LastLeaf(tlog::NodeId node);

std::vector<std::string> Read(postgres::Transaction& transaction,
                              std::span<const tlog::NodeId> nodes);
std::vector<std::string> ReadRanges(postgres::Transaction& transaction,
                                    std::span<const tlog::LeafRange> ranges);

}  // namespace tollbox::ledger::nodes
