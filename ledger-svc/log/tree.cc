#include "ledger-svc/log/tree.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "libs/tlog/merkle.h"
#include "libs/tlog/proof.h"

namespace tollbox::ledger::tree {
namespace {

using postgres::Bytes;
using postgres::BytesArray;
using postgres::Row;
using postgres::Transaction;

// A subtree's hash is stored with its last leaf.
int64_t LastLeaf(tlog::NodeId node) {
  return static_cast<int64_t>(((node.index + 1) << node.level) - 1);
}

// With one statement and no check. A hash that is missing comes back empty.
std::vector<std::string> ReadNodes(Transaction& transaction, std::span<const tlog::NodeId> nodes) {
  std::vector<int64_t> leaves(nodes.size());
  std::ranges::transform(nodes, leaves.begin(), LastLeaf);
  std::map<int64_t, std::string> hashes_by_leaf;
  for (const Row& row : transaction.Query(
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

std::vector<std::string> ReadRanges(Transaction& transaction,
                                    std::span<const tlog::LeafRange> ranges) {
  std::vector<tlog::NodeId> nodes;
  for (const tlog::LeafRange range : ranges) {
    std::ranges::copy(tlog::NodesOf(range), std::back_inserter(nodes));
  }
  const std::vector<std::string> hashes = ReadNodes(transaction, nodes);
  return tlog::HashRanges(ranges, [&](tlog::NodeId node) {
    return hashes[std::ranges::find(nodes, node) - nodes.begin()];
  });
}

absl::Status Damaged(std::string_view what) {
  return absl::DataLossError(
      absl::StrCat("the log is damaged: ", what, "; restore the database from a backup"));
}

struct Head {
  tlog::Frontier frontier;
  std::string checkpoint;
};

absl::StatusOr<Head> ToHead(const std::optional<Row>& row) {
  if (!row) return Damaged("it has no head");
  std::optional<tlog::Frontier> frontier =
      tlog::Frontier::Restore(row->Integer("size"), row->Bytes("frontier"));
  if (!frontier) return Damaged("its head does not fit its size");
  return Head{*std::move(frontier), row->Bytes("checkpoint")};
}

absl::StatusOr<Head> ReadHead(Transaction& transaction) {
  return ToHead(transaction.QueryOne("SELECT * FROM head"));
}

absl::StatusOr<Head> LockHead(Transaction& transaction, const tlog::VerifierKey& key) {
  const std::optional<Row> row = transaction.QueryOne("SELECT * FROM head FOR UPDATE");
  if (row && row->Text("verifier_key") != key.ToString()) {
    return absl::FailedPreconditionError(
        absl::StrCat("this database's log is signed by ", row->Text("verifier_key"),
                     ", but the log key is ", key.ToString(),
                     "; set ledger.log_key_file to the log's own key, or, to change keys, "
                     "ledger.previous_log_key_file"));
  }
  return ToHead(row);
}

std::string Sign(const tlog::Frontier& frontier, const LogKeys& keys) {
  const std::string root = frontier.Root();
  std::string note = tlog::SignCheckpoint(frontier.size(), root, keys.current);
  if (!keys.cosigner) return note;
  const std::string other = tlog::SignCheckpoint(frontier.size(), root, *keys.cosigner);
  return note + other.substr(other.rfind("\n\n") + 2);
}

// By kind and subject.
using KnownLeaves = std::map<std::pair<std::string, std::string>, Leaf>;

KnownLeaves FindLeaves(Transaction& transaction, std::span<const Entry* const> entries) {
  std::vector<std::string> subjects;
  for (const Entry* entry : entries) subjects.push_back(entry->subject);
  KnownLeaves known;
  for (const Row& row : transaction.Query(
           "SELECT kind, subject, index, leaf_hash FROM entries WHERE subject = ANY($1)",
           {subjects})) {
    known[{row.Text("kind"), row.Text("subject")}] = {row.Integer("index"), row.Bytes("leaf_hash")};
  }
  return known;
}

// Rows of `entries`, column by column, to be inserted by one statement.
class NewRows {
 public:
  Leaf Add(const Entry& entry, tlog::Frontier& frontier) {
    indexes_.push_back(static_cast<int64_t>(frontier.size()));
    const std::vector<std::string> completed = frontier.Append(tlog::LeafHash(entry.text));
    kinds_.emplace_back(entry.kind);
    subjects_.push_back(entry.subject);
    texts_.push_back(entry.text);
    hashes_.push_back(completed.front());
    subtrees_.push_back(absl::StrJoin(completed.begin() + 1, completed.end(), ""));
    return {indexes_.back(), hashes_.back()};
  }

  bool empty() const { return indexes_.empty(); }

  void Insert(Transaction& transaction) const {
    transaction.Execute(R"(
        INSERT INTO entries (index, kind, subject, entry, leaf_hash, subtrees)
        SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[],
                             $4::bytea[], $5::bytea[], $6::bytea[]))",
                        {indexes_, kinds_, subjects_, BytesArray{texts_}, BytesArray{hashes_},
                         BytesArray{subtrees_}});
  }

 private:
  std::vector<int64_t> indexes_;
  std::vector<std::string> kinds_, subjects_, texts_, hashes_, subtrees_;
};

absl::Status TooShort(const Head& head) {
  return absl::NotFoundError(absl::StrCat("the log has only ", head.frontier.size(), " entries"));
}

// Whether the head agrees that the log's first `size` entries have this root.
bool LeadsToRoot(uint64_t size, std::string_view root, const Head& head, Transaction& transaction) {
  const uint64_t latest = head.frontier.size();
  return tlog::VerifyConsistency(size, root, latest, head.frontier.Root(),
                                 ReadRanges(transaction, tlog::ConsistencyRanges(size, latest)));
}

absl::Status CheckExtends(Transaction& transaction, const Head& head,
                          const tlog::Checkpoint& earlier) {
  const uint64_t size = head.frontier.size();
  if (earlier.size == 0 || (earlier.size == size && earlier.root == head.frontier.Root()) ||
      (earlier.size < size && LeadsToRoot(earlier.size, earlier.root, head, transaction))) {
    return absl::OkStatus();
  }
  return absl::DataLossError(absl::StrCat(
      "refusing to fork the log: a checkpoint of ", earlier.size, " entries was signed, and the ",
      size,
      " in this database do not extend it. Recover a later state of the database, or go on "
      "under a new origin, as docs/backup.md describes"));
}

// The root of the log as it was at the tile's last leaf, if `hashes` are the tile's.
std::string RootAfter(Transaction& transaction, const tlog::Tile& tile,
                      std::span<const std::string> hashes) {
  tlog::Frontier within;
  for (const std::string& hash : hashes) within.Append(hash);
  const tlog::NodeId first = tile.Nodes().front();
  const uint64_t begin = first.index << first.level;
  // A full tile may complete a subtree that began before it, and folding gives that too.
  std::vector<std::string> edge = ReadNodes(transaction, tlog::NodesOf({0, begin}));
  edge.push_back(within.Root());
  return tlog::FoldHashes(edge);
}

}  // namespace

absl::StatusOr<uint64_t> Open(Transaction& transaction, const LogKeys& keys) {
  transaction.Execute(R"(
      INSERT INTO head (size, frontier, checkpoint, verifier_key)
      SELECT 0, '', $1, $2 WHERE NOT EXISTS (SELECT FROM entries) ON CONFLICT DO NOTHING)",
                      {Bytes{Sign({}, keys)}, keys.current.verifier().ToString()});
  return CheckHead(transaction, keys.current.verifier());
}

absl::StatusOr<uint64_t> CheckHead(Transaction& transaction, const tlog::VerifierKey& key) {
  ABSL_ASSIGN_OR_RETURN(const Head head, LockHead(transaction, key));
  const uint64_t size = head.frontier.size();

  const auto checkpoint = tlog::OpenCheckpoint(head.checkpoint, key);
  if (!checkpoint.ok() || checkpoint->size != size || checkpoint->root != head.frontier.Root()) {
    return Damaged("its head is not the one that was signed");
  }
  const int64_t stored =
      transaction.QueryOne("SELECT max(index) + 1 AS size FROM entries")->Integer("size");
  if (std::cmp_not_equal(stored, size)) {
    return Damaged(absl::StrCat(size, " entries were signed, but it ends after ", stored));
  }
  return size;
}

absl::StatusOr<tlog::Checkpoint> HeadAfter(Transaction& transaction,
                                           const tlog::Checkpoint& earlier) {
  const std::optional<Row> row = transaction.QueryOne("SELECT * FROM head");
  ABSL_ASSIGN_OR_RETURN(const Head head, row ? ToHead(row) : Head());
  ABSL_RETURN_IF_ERROR(CheckExtends(transaction, head, earlier));
  return tlog::Checkpoint{earlier.origin, head.frontier.size(), head.frontier.Root()};
}

absl::StatusOr<Growth> Append(Transaction& transaction, std::span<const Entry* const> entries,
                              const LogKeys& keys, const tlog::Checkpoint& earlier) {
  ABSL_ASSIGN_OR_RETURN(Head head, LockHead(transaction, keys.current.verifier()));
  ABSL_RETURN_IF_ERROR(CheckExtends(transaction, head, earlier));
  KnownLeaves known = FindLeaves(transaction, entries);
  NewRows rows;
  Growth growth;
  for (const Entry* entry : entries) {
    const auto [leaf, is_new] = known.try_emplace({std::string(entry->kind), entry->subject});
    if (is_new) leaf->second = rows.Add(*entry, head.frontier);
    growth.leaves.emplace_back(leaf->second).repeated = !is_new;
  }
  growth.size = head.frontier.size();
  growth.root = head.frontier.Root();
  if (rows.empty()) return growth;

  rows.Insert(transaction);
  transaction.Execute(
      "UPDATE head SET size = $1, frontier = $2, checkpoint = $3",
      {growth.size, Bytes{head.frontier.Serialize()}, Bytes{Sign(head.frontier, keys)}});
  return growth;
}

std::optional<std::string> FindEntry(Transaction& transaction, std::string_view kind,
                                     std::string_view subject) {
  return transaction
      .QueryOne("SELECT entry FROM entries WHERE subject = $1 AND kind = $2", {subject, kind})
      .transform([](const Row& row) { return row.Bytes("entry"); });
}

absl::StatusOr<std::string> LatestCheckpoint(Transaction& transaction) {
  ABSL_ASSIGN_OR_RETURN(Head head, ReadHead(transaction));
  return std::move(head.checkpoint);
}

absl::StatusOr<ProvenEntry> Prove(Transaction& transaction, std::string_view leaf_hash) {
  const std::optional<Row> row = transaction.QueryOne(
      "SELECT index, entry FROM entries WHERE leaf_hash = $1", {Bytes{leaf_hash}});
  if (!row) return absl::NotFoundError("no entry in the log has that hash");
  const uint64_t index = row->Integer("index");
  std::string entry = row->Bytes("entry");

  // Read after the entry, so it covers the entry. Later appends change nothing below its size.
  ABSL_ASSIGN_OR_RETURN(Head head, ReadHead(transaction));
  const uint64_t size = head.frontier.size();
  if (index >= size) return Damaged(absl::StrCat("entry ", index, " was never signed"));
  std::vector<std::string> hashes = ReadRanges(transaction, tlog::InclusionRanges(index, size));
  if (!tlog::VerifyInclusion(tlog::LeafHash(entry), index, size, hashes, head.frontier.Root())) {
    return Damaged(absl::StrCat("entry ", index, " does not lead to the root"));
  }
  return ProvenEntry{std::move(entry),
                     tlog::FormatProof({index, std::move(hashes), std::move(head.checkpoint)})};
}

absl::StatusOr<std::string> ReadTile(Transaction& transaction, const tlog::Tile& tile) {
  ABSL_ASSIGN_OR_RETURN(const Head head, ReadHead(transaction));
  const std::vector<tlog::NodeId> ids = tile.Nodes();
  const uint64_t end = LastLeaf(ids.back()) + 1;
  if (end > head.frontier.size()) return TooShort(head);

  std::string bundle;
  std::vector<std::string> hashes;
  if (tile.is_bundle) {
    for (const Row& row : transaction.Query(
             "SELECT entry FROM entries WHERE index >= $1 AND index < $2 ORDER BY index",
             {ids.front().index, end})) {
      const std::string entry = row.Bytes("entry");
      tlog::AppendToBundle(entry, bundle);
      hashes.push_back(tlog::LeafHash(entry));
    }
  } else {
    hashes = ReadNodes(transaction, ids);
  }
  if (!LeadsToRoot(end, RootAfter(transaction, tile, hashes), head, transaction)) {
    return Damaged(absl::StrCat("tile ", tile.Path(), " does not lead to the root"));
  }
  return tile.is_bundle ? std::move(bundle) : absl::StrJoin(hashes, "");
}

absl::StatusOr<std::vector<std::string>> ProveConsistency(Transaction& transaction,
                                                          uint64_t old_size, uint64_t new_size) {
  if (old_size == 0 || old_size > new_size) {
    return absl::InvalidArgumentError("old_size must be from 1 to new_size");
  }
  ABSL_ASSIGN_OR_RETURN(const Head head, ReadHead(transaction));
  if (new_size > head.frontier.size()) return TooShort(head);
  const tlog::LeafRange trees[] = {{0, old_size}, {0, new_size}};
  const std::vector<std::string> roots = ReadRanges(transaction, trees);
  std::vector<std::string> proof =
      ReadRanges(transaction, tlog::ConsistencyRanges(old_size, new_size));
  if (!tlog::VerifyConsistency(old_size, roots[0], new_size, roots[1], proof) ||
      !LeadsToRoot(new_size, roots[1], head, transaction)) {
    return Damaged(absl::StrCat("size ", old_size, " does not lead to the root"));
  }
  return proof;
}

}  // namespace tollbox::ledger::tree
