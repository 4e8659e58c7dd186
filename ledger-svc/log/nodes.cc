#include "ledger-svc/log/nodes.h"

#include <algorithm>
#include <map>

namespace tollbox::ledger::nodes {

int64_t LastLeaf(tlog::NodeId node) {
  return static_cast<int64_t>(((node.index + 1) << node.level) - 1);
}

std::vector<std::string> Read(postgres::Transaction& transaction,
                              std::span<const tlog::NodeId> nodes) {
  std::vector<int64_t> leaves(nodes.size());
  std::ranges::transform(nodes, leaves.begin(), LastLeaf);
  std::map<int64_t, std::string> hashes_by_leaf;
  for (const postgres::Row& row : transaction.Query(
           "SELECT index, leaf_hash || subtrees AS hashes FROM entries WHERE index = ANY($1)",
           {leaves})) {
    hashes_by_leaf[row.Integer("index")] = row.Bytes("hashes");
  }
  std::vector<std::string> found;
  for (const tlog::NodeId node : nodes) {
    const std::string& hashes = hashes_by_leaf[LastLeaf(node)];
    found.push_back(
        hashes.substr(std::min(node.level * tlog::kHashBytes, hashes.size()), tlog::kHashBytes));
  }
  return found;
}

std::vector<std::string> ReadRanges(postgres::Transaction& transaction,
                                    std::span<const tlog::LeafRange> ranges) {
  std::vector<tlog::NodeId> nodes;
  for (const tlog::LeafRange range : ranges) {
    std::ranges::copy(tlog::NodesOf(range), std::back_inserter(nodes));
  }
  const std::vector<std::string> hashes = Read(transaction, nodes);
  return tlog::HashRanges(ranges, [&](tlog::NodeId node) {
    return hashes[std::ranges::find(nodes, node) - nodes.begin()];
  });
}

}  // namespace tollbox::ledger::nodes
