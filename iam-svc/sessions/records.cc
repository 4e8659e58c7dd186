#include "iam-svc/sessions/records.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/time_util.h>

#include "common/rpc/time.h"
#include "iam-svc/keys/grant.h"
#include "iam-svc/keys/keys.h"
#include "iam-svc/store/rows.h"

namespace tollbox::iam::sessions {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

std::optional<absl::Time> TimeIfSet(const Row& row, const char* column) {
  return row.IsNull(column) ? std::nullopt : std::optional(row.Time(column));
}

bool IsClosed(const Lifecycle& life) { return life.HasEnded() && !life.placed; }

void WriteLifecycle(Transaction& transaction, std::string_view id, const Lifecycle& life) {
  const SaveTracker& saves = life.saves;
  // clang-format off
  transaction.Execute(R"(
      UPDATE sessions SET
        state = $2, delivered = $3, closed = $4,
        epoch = $5, placed = $6, executor = $7, instance = $8,
        seen_at = $9, unanswered_at = $10, silence_us = $11,
        expires_at = $12, pause_on_expiry = $13, bought_at = $14,
        time_left_us = $15, refundable = $16,
        pause = $17, resuming_until = $18, unreadable = $19,
        processes_kept = $20, resumed_unasked = $21,
        unsaved = $22, changed = $23,
        newest_save = $24, save_began_at = $25, saving_until = $26, pausing = $27, packing = $28,
        committed_save = $29, saved_at = $30, saved_bytes = $31, resting_until = $32,
        spare_us = $33
      WHERE id = $1)", {id,
        v1::State_Name(life.state), life.delivered, IsClosed(life),
        life.epoch, life.placed, life.executor, life.instance,
        life.seen_at, life.unanswered_at, absl::ToInt64Microseconds(life.silence),
        life.expires_at, life.pause_on_expiry, life.bought_at,
        absl::ToInt64Microseconds(life.time_left), life.refundable,
        v1::Pause_Name(life.pause), life.resuming_until, life.unreadable,
        life.processes_kept, life.resumed_unasked,
        saves.unsaved, saves.changed,
        saves.newest, saves.began_at, saves.saving_until, saves.pausing, saves.packing,
        saves.committed, saves.saved_at, saves.bytes, saves.resting_until,
        absl::ToInt64Microseconds(life.spare)});
  // clang-format on
}

// The newest purchases are the unused ones.
void OweRefunds(Transaction& transaction, std::string_view id, absl::Duration unused) {
  transaction.Execute(R"(
      UPDATE session_purchases SET owed = true, unused_us = least(bought_us, $2::bigint - newer_us)
      FROM (SELECT job_id, sum(bought_us) OVER (ORDER BY sequence DESC) - bought_us AS newer_us
            FROM session_purchases WHERE session_id = $1) AS later
      WHERE later.job_id = session_purchases.job_id AND newer_us < $2::bigint)",
                      {id, absl::ToInt64Microseconds(unused)});
}

// Records the work that a change of state leaves for the patrol.
void WriteConsequences(Transaction& transaction, std::string_view id, const Lifecycle& before,
                       const Lifecycle& life, absl::Time now) {
  for (const Stray& stray : life.strays) {
    transaction.Execute(R"(
        INSERT INTO stray_sandboxes (session_id, executor, instance, epoch, created_at)
        VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING)",
                        {id, stray.executor, stray.instance, stray.epoch, now});
  }
  if (life.refundable && !before.refundable)
    OweRefunds(transaction, id, life.time_left + life.spare);
  if (IsClosed(life) != IsClosed(before) && life.saves.newest > 0) {
    // A save that is under way may write more objects.
    const absl::Time quiet_at = std::max(now, life.saves.saving_until);
    transaction.Execute("UPDATE sessions SET purge_at = $2 WHERE id = $1",
                        {id, IsClosed(life) ? std::optional(quiet_at) : std::nullopt});
  }
}

// Also kills it if its key is gone, so that this holds at once and not only from the next patrol.
absl::StatusOr<job::v1::Caller> OwnerOf(Transaction& transaction, const Row& row, Lifecycle& life,
                                        absl::Time now) {
  job::v1::Caller owner;
  if (const std::string key_id = row.Text("key_id"); !key_id.empty()) {
    ABSL_ASSIGN_OR_RETURN(const auto key, keys::FindById(transaction, key_id, now));
    if (key) owner = CallerOf(*key);
    if (!key) life.End(v1::STATE_KILLED, now);
    owner.set_key_id(key_id);
    owner.set_grant(row.Text("grant_name"));
  }
  owner.set_payer(row.Text("payer"));
  return owner;
}

absl::StatusOr<v1::Session> Describe(Transaction& transaction, const Row& row, Lifecycle& life,
                                     absl::Time now) {
  v1::Session session;
  ABSL_ASSIGN_OR_RETURN(*session.mutable_owner(), OwnerOf(transaction, row, life, now));
  session.set_id(row.Text("id"));
  session.set_label(row.Text("label"));
  session.set_image(row.Text("image"));
  *session.mutable_create_time() = ToExactTimestamp(row.Time("created_at"));
  ABSL_RETURN_IF_ERROR(ParseColumn(row, "terms", *session.mutable_terms()));
  if (life.HasEnded()) session.mutable_terms()->clear_environment();
  ABSL_RETURN_IF_ERROR(ParseColumn(row, "isolation", *session.mutable_isolation()));
  if (row.Flag("had_port")) {
    session.mutable_isolation()->set_ports(true);
    session.mutable_isolation()->set_network(true);
  }

  session.set_state(life.StateAt(now));
  *session.mutable_expire_time() = ToTimestamp(life.ExpiryAt(now));
  *session.mutable_time_left() = rpc::ToProto(life.TimeLeft(now));
  *session.mutable_spare_time() = rpc::ToProto(life.spare);
  *session.mutable_buy_time() = ToExactTimestamp(life.bought_at);
  session.set_epoch(life.epoch);
  if (life.placed || life.state != v1::STATE_PAUSED) {
    session.set_executor(life.executor);
    session.set_instance(life.instance);
  }
  session.set_sandbox_plan(life.Plan(now));
  *session.mutable_sandbox_ttl() = rpc::ToProto(life.SandboxTtl(now));
  if (life.saves.saved_at) *session.mutable_save_time() = ToTimestamp(*life.saves.saved_at);
  session.set_saved_bytes(life.saves.bytes);
  if (session.state() == v1::STATE_PAUSED) session.set_pause(life.pause);
  session.set_processes_kept(life.processes_kept);
  session.set_resumed_unasked(life.resumed_unasked);
  return session;
}

std::optional<Row> LockRow(Transaction& transaction, std::string_view id) {
  if (!CheckId("session_id", id).ok()) return std::nullopt;
  return transaction.QueryOne("SELECT * FROM sessions WHERE id = $1 FOR UPDATE", {id});
}

}  // namespace

absl::StatusOr<v1::Session> Apply(Transaction& transaction, std::string_view id, absl::Time now,
                                  absl::FunctionRef<void(Lifecycle&)> event) {
  std::optional<Row> row = LockRow(transaction, id);
  if (!row) return v1::Session();
  ABSL_ASSIGN_OR_RETURN(const Lifecycle before, LifecycleOf(*row));
  Lifecycle life = before;
  event(life);
  // An event that places it also writes its terms or its isolation.
  if (life.epoch != before.epoch || life.state != before.state) row = LockRow(transaction, id);
  ABSL_ASSIGN_OR_RETURN(v1::Session session, Describe(transaction, *row, life, now));
  if (life == before) return session;
  WriteLifecycle(transaction, id, life);
  WriteConsequences(transaction, id, before, life, now);
  if (life.HasEnded() && !before.HasEnded()) {
    // These are now without its environment, which may hold secrets.
    transaction.Execute("UPDATE sessions SET terms = $2 WHERE id = $1",
                        {id, Bytes{session.terms().SerializeAsString()}});
    transaction.Execute("DELETE FROM session_manifests WHERE session_id = $1", {id});
  }
  return session;
}

absl::StatusOr<Lifecycle> LifecycleOf(const Row& row) {
  Lifecycle life{.delivered = row.Flag("delivered"),
                 .epoch = row.Integer("epoch"),
                 .placed = row.Flag("placed"),
                 .executor = row.Text("executor"),
                 .instance = row.Text("instance"),
                 .seen_at = TimeIfSet(row, "seen_at"),
                 .unanswered_at = TimeIfSet(row, "unanswered_at"),
                 .silence = absl::Microseconds(row.Integer("silence_us")),
                 .expires_at = row.Time("expires_at"),
                 .pause_on_expiry = row.Flag("pause_on_expiry"),
                 .bought_at = row.Time("bought_at"),
                 .time_left = absl::Microseconds(row.Integer("time_left_us")),
                 .spare = absl::Microseconds(row.Integer("spare_us")),
                 .refundable = row.Flag("refundable"),
                 .saves = {.unsaved = row.Flag("unsaved"),
                           .changed = row.Flag("changed"),
                           .newest = row.Integer("newest_save"),
                           .began_at = row.Time("save_began_at"),
                           .saving_until = row.Time("saving_until"),
                           .pausing = row.Flag("pausing"),
                           .packing = row.Flag("packing"),
                           .committed = row.Integer("committed_save"),
                           .saved_at = TimeIfSet(row, "saved_at"),
                           .bytes = row.Integer("saved_bytes"),
                           .resting_until = row.Time("resting_until")},
                 .resuming_until = TimeIfSet(row, "resuming_until"),
                 .unreadable = row.Flag("unreadable"),
                 .processes_kept = row.Flag("processes_kept"),
                 .resumed_unasked = row.Flag("resumed_unasked")};
  if (v1::State_Parse(row.Text("state"), &life.state) &&
      v1::Pause_Parse(row.Text("pause"), &life.pause)) {
    return life;
  }
  return absl::InternalError("a session has a state that this release does not know");
}

absl::StatusOr<v1::Session> ReadSession(Transaction& transaction, const Row& row, absl::Time now) {
  ABSL_ASSIGN_OR_RETURN(Lifecycle life, LifecycleOf(row));
  return Describe(transaction, row, life, now);
}

absl::StatusOr<v1::Manifest> ReadManifest(Transaction& transaction, std::string_view id) {
  v1::Manifest manifest;
  const std::optional<Row> row =
      transaction.QueryOne("SELECT manifest FROM session_manifests WHERE session_id = $1", {id});
  if (row) ABSL_RETURN_IF_ERROR(ParseColumn(*row, "manifest", manifest));
  return manifest;
}

void WriteManifest(Transaction& transaction, std::string_view id, const v1::Manifest& manifest) {
  transaction.Execute(R"(
      INSERT INTO session_manifests VALUES ($1, $2)
      ON CONFLICT (session_id) DO UPDATE SET manifest = $2)",
                      {id, Bytes{manifest.SerializeAsString()}});
}

void WriteIsolation(Transaction& transaction, std::string_view id,
                    const job::v1::Isolation& isolation) {
  transaction.Execute("UPDATE sessions SET isolation = $2 WHERE id = $1",
                      {id, Bytes{isolation.SerializeAsString()}});
}

int64_t SizeOf(const v1::Manifest& manifest) {
  int64_t bytes = 0;
  for (const v1::Manifest::Chunk& chunk : manifest.chunks()) bytes += chunk.size();
  return bytes;
}

google::protobuf::Timestamp ToExactTimestamp(absl::Time time) {
  return google::protobuf::util::TimeUtil::MicrosecondsToTimestamp(absl::ToUnixMicros(time));
}

std::string OwningPayer(const job::v1::Caller& caller) {
  return caller.key_id().empty() ? absl::AsciiStrToLower(caller.payer()) : "";
}

absl::Status ParseColumn(const Row& row, const char* column,
                         google::protobuf::MessageLite& message) {
  if (message.ParseFromString(row.Bytes(column))) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the column ", column, " does not hold its message"));
}

}  // namespace tollbox::iam::sessions
