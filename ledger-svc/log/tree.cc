#include "ledger-svc/log/tree.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>

#include "libs/tlog/checkpoint.h"
#include "libs/tlog/frontier.h"
#include "libs/tlog/merkle.h"
#include "libs/tlog/proof.h"

namespace tollbox::ledger::tree {
namespace {

using postgres::Bytes;
using postgres::BytesArray;
using postgres::Row;
using postgres::Transaction;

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
    return absl::FailedPreconditionError(absl::StrCat(
        "this database's log is signed by ", row->Text("verifier_key"), ", but the log key is ",
        key.ToString(), "; set ledger.log_key_file to the log's own key, or use a new database"));
  }
  return ToHead(row);
}

std::string Sign(const tlog::Frontier& frontier, const tlog::SignerKey& key) {
  return tlog::SignCheckpoint(frontier.size(), frontier.Root(), key);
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

// A subtree's hash is stored with its last leaf.
int64_t LastLeaf(tlog::NodeId node) {
  return static_cast<int64_t>(((node.index + 1) << node.level) - 1);
}

// A hash that is missing from the table comes back empty.
std::vector<std::string> ReadRanges(Transaction& transaction,
                                    std::span<const tlog::LeafRange> ranges) {
  std::vector<int64_t> leaves;
  for (const tlog::LeafRange range : ranges) {
    for (const tlog::NodeId node : tlog::NodesOf(range)) leaves.push_back(LastLeaf(node));
  }
  std::map<int64_t, std::string> hashes_by_leaf;
  for (const Row& row : transaction.Query(
           "SELECT index, leaf_hash || subtrees AS hashes FROM entries WHERE index = ANY($1)",
           {leaves})) {
    hashes_by_leaf[row.Integer("index")] = row.Bytes("hashes");
  }
  return tlog::HashRanges(ranges, [&](tlog::NodeId node) {
    const std::string& hashes = hashes_by_leaf[LastLeaf(node)];
    return hashes.substr(std::min(node.level * tlog::kHashBytes, hashes.size()), tlog::kHashBytes);
  });
}

}  // namespace

absl::StatusOr<uint64_t> Open(Transaction& transaction, const tlog::SignerKey& key) {
  transaction.Execute(R"(
      INSERT INTO head (size, frontier, checkpoint, verifier_key)
      SELECT 0, '', $1, $2 WHERE NOT EXISTS (SELECT FROM entries) ON CONFLICT DO NOTHING)",
                      {Bytes{Sign({}, key)}, key.verifier().ToString()});
  ABSL_ASSIGN_OR_RETURN(const Head head, LockHead(transaction, key.verifier()));
  const uint64_t size = head.frontier.size();

  const auto checkpoint = tlog::OpenCheckpoint(head.checkpoint, key.verifier());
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

absl::StatusOr<Growth> Append(Transaction& transaction, std::span<const Entry* const> entries,
                              const tlog::SignerKey& key) {
  ABSL_ASSIGN_OR_RETURN(Head head, LockHead(transaction, key.verifier()));
  KnownLeaves known = FindLeaves(transaction, entries);
  NewRows rows;
  Growth growth;
  for (const Entry* entry : entries) {
    const auto [leaf, is_new] = known.try_emplace({std::string(entry->kind), entry->subject});
    if (is_new) leaf->second = rows.Add(*entry, head.frontier);
    growth.leaves.emplace_back(leaf->second).repeated = !is_new;
  }
  growth.size = head.frontier.size();
  if (rows.empty()) return growth;

  rows.Insert(transaction);
  transaction.Execute(
      "UPDATE head SET size = $1, frontier = $2, checkpoint = $3",
      {growth.size, Bytes{head.frontier.Serialize()}, Bytes{Sign(head.frontier, key)}});
  return growth;
}

std::optional<std::string> FindLeafHash(Transaction& transaction, std::string_view kind,
                                        std::string_view subject) {
  return transaction
      .QueryOne("SELECT leaf_hash FROM entries WHERE subject = $1 AND kind = $2", {subject, kind})
      .transform([](const Row& row) { return row.Bytes("leaf_hash"); });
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

}  // namespace tollbox::ledger::tree
