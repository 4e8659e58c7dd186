#include "ledger-svc/log/handover.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "libs/tlog/key_chain.h"

namespace tollbox::ledger::handover {
namespace {

using postgres::Transaction;

absl::Status CheckSuccessor(Transaction& transaction, const LogKeys& keys) {
  const tlog::VerifierKey& previous = keys.previous.value();
  const tlog::VerifierKey& next = keys.current.verifier();
  if (next.name() != previous.name() && !keys.renames) {
    return absl::FailedPreconditionError(
        absl::StrCat("the new log key is for ", next.name(), ", but this log is ", previous.name(),
                     "; make one with `tollbox log keygen --origin ", previous.name(), "`"));
  }
  if (tree::FindEntry(transaction, tlog::kKeyKind, next.ToString())) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the log key ", next.ToString(), " was retired; make another with `tollbox log keygen`"));
  }
  return absl::OkStatus();
}

absl::Status Record(Transaction& transaction, const Entry& entry, const LogKeys& keys) {
  transaction.Execute("UPDATE head SET verifier_key = $1", {keys.current.verifier().ToString()});
  const Entry* const entries[] = {&entry};
  ABSL_ASSIGN_OR_RETURN(const tree::Growth growth, tree::Append(transaction, entries, keys));
  const tree::Leaf& leaf = growth.leaves.front();
  ABSL_ASSIGN_OR_RETURN(const tree::ProvenEntry proven, tree::Prove(transaction, leaf.hash));
  transaction.Execute("INSERT INTO handovers (entry_index, proof) VALUES ($1, $2)",
                      {leaf.index, postgres::Bytes{proven.proof}});
  return absl::OkStatus();
}

}  // namespace

absl::Status TakeOver(Transaction& transaction, const LogKeys& keys, absl::Time now) {
  if (!keys.previous || !transaction.QueryOne("SELECT FROM head WHERE verifier_key = $1 FOR UPDATE",
                                              {keys.previous->ToString()})) {
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(CheckSuccessor(transaction, keys));
  // The new key must not vouch for a head that the old one never signed.
  ABSL_RETURN_IF_ERROR(tree::CheckHead(transaction, *keys.previous).status());
  ABSL_ASSIGN_OR_RETURN(const Entry entry, KeyEntry(*keys.previous, keys.current.verifier(), now));

  transaction.ExecuteScript("SAVEPOINT handover");
  absl::Status recorded = Record(transaction, entry, keys);
  if (!recorded.ok()) transaction.ExecuteScript("ROLLBACK TO handover");
  return recorded;
}

std::vector<tree::ProvenEntry> List(Transaction& transaction) {
  std::vector<tree::ProvenEntry> handovers;
  for (const postgres::Row& row : transaction.Query(R"(
           SELECT (SELECT entry FROM entries WHERE index = entry_index), proof
           FROM handovers ORDER BY entry_index)")) {
    handovers.push_back({row.Bytes("entry"), row.Bytes("proof")});
  }
  return handovers;
}

}  // namespace tollbox::ledger::handover
