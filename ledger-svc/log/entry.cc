#include "ledger-svc/log/entry.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/tlog/key_chain.h"
#include "libs/tlog/merkle.h"

namespace tollbox::ledger {
namespace {

constexpr int kFormatVersion = 1;
constexpr size_t kMaxIdBytes = 512;

json::Value TextOrNull(std::string_view text) { return text.empty() ? json::Value() : text; }

absl::Status CheckReceipt(const v1::Receipt& receipt) {
  ABSL_RETURN_IF_ERROR(CheckId("receipt.operation", receipt.operation()));
  if (receipt.request_digest().size() != tlog::kHashBytes ||
      receipt.reply_digest().size() != tlog::kHashBytes) {
    return absl::InvalidArgumentError(
        "receipt.request_digest and receipt.reply_digest must each be 32 raw bytes");
  }
  if (!job::v1::Limit_IsValid(receipt.limit_exceeded())) {
    return absl::InvalidArgumentError(
        "receipt.limit_exceeded is unknown to this ledger; upgrade the ledger first");
  }
  return absl::OkStatus();
}

absl::StatusOr<json::Value> PaymentJson(const job::v1::Payment& payment) {
  ABSL_RETURN_IF_ERROR(CheckId("payment.protocol", payment.protocol()));
  if (payment.amount() < 0) return absl::InvalidArgumentError("payment.amount is negative");
  json::Value fields =
      json::Object{{"protocol", payment.protocol()}, {"amount", absl::StrCat(payment.amount())}};
  for (const auto& [name, detail] : payment.details()) {
    if (!fields[name].IsNull()) {
      return absl::InvalidArgumentError(
          absl::StrCat("payment.details must not hold ", name, ", which has a field of its own"));
    }
    fields.Set(name, detail);
  }
  return fields;
}

json::Value DecisionJson(std::string_view verdict, const job::v1::Decision& decision) {
  json::Value fields = json::Object{{"verdict", verdict},
                                    {"policy", TextOrNull(decision.policy_digest())},
                                    {"rule", TextOrNull(decision.rule())}};
  json::Array checks;
  for (const job::v1::CheckResult& check : decision.checks()) {
    const std::string name = absl::AsciiStrToLower(job::v1::CheckVerdict_Name(check.verdict()));
    checks.emplace_back(json::Object{{"name", check.name()},
                                     {"verdict", absl::StripPrefix(name, "check_verdict_")}});
  }
  if (!checks.empty()) fields.Set("checks", std::move(checks));
  if (decision.approved()) fields.Set("approved", true);
  return fields;
}

absl::StatusOr<Entry> MakeEntry(std::string_view kind, std::string_view subject, absl::Time time,
                                json::Value fields) {
  fields.Set("v", kFormatVersion);
  fields.Set("kind", kind);
  fields.Set("time", EntryTime(time));
  Entry entry{kind, std::string(subject), json::Canonical(fields)};
  if (entry.text.size() > kMaxEntryBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the entry takes ", entry.text.size(),
                                                   " bytes, and the most is ", kMaxEntryBytes));
  }
  return entry;
}

}  // namespace

absl::StatusOr<Entry> JobEntry(const v1::AppendJobRequest& request, absl::Time time) {
  const v1::Receipt& receipt = request.receipt();
  ABSL_RETURN_IF_ERROR(CheckId("job_id", request.job_id()));
  ABSL_RETURN_IF_ERROR(CheckReceipt(receipt));
  ABSL_ASSIGN_OR_RETURN(json::Value payment, PaymentJson(receipt.payment()));
  json::Value fields = json::Object{
      {"jobId", request.job_id()},
      {"operation", receipt.operation()},
      {"dryRun", receipt.dry_run()},
      {"decision", DecisionJson("allow", receipt.decision())},
      {"outcome", json::Object{{"exitCode", receipt.exit_code()},
                               {"limitExceeded", LimitName(receipt.limit_exceeded())}}},
      {"launcher", receipt.isolation().launcher()},
      {"image", TextOrNull(receipt.isolation().image_digest())},
      {"network", receipt.isolation().network()},
      {"payment", std::move(payment)},
      {"requestDigest", crypto::ToHex(receipt.request_digest())},
      {"replyDigest", crypto::ToHex(receipt.reply_digest())},
  };
  if (receipt.isolation().ports()) fields.Set("ports", true);
  return MakeEntry(kJobKind, request.job_id(), time, std::move(fields));
}

absl::StatusOr<Entry> SettlementEntry(const v1::AppendSettlementRequest& request, absl::Time time) {
  ABSL_RETURN_IF_ERROR(CheckId("payment_id", request.payment_id()));
  ABSL_ASSIGN_OR_RETURN(json::Value payment, PaymentJson(request.payment()));
  json::Array job_ids;
  for (const std::string& job_id : request.job_ids()) {
    ABSL_RETURN_IF_ERROR(CheckId("each of job_ids", job_id));
    job_ids.emplace_back(job_id);
  }
  return MakeEntry(kSettlementKind, request.payment_id(), time,
                   json::Object{{"jobIds", std::move(job_ids)},
                                {"payment", std::move(payment)},
                                {"reference", request.reference()}});
}

absl::StatusOr<Entry> RefundEntry(const v1::AppendRefundRequest& request, absl::Time time) {
  ABSL_RETURN_IF_ERROR(CheckId("job_id", request.job_id()));
  if (request.amount() <= 0) return absl::InvalidArgumentError("amount must be positive");
  return MakeEntry(kRefundKind, request.job_id(), time,
                   json::Object{{"jobId", request.job_id()},
                                {"amount", absl::StrCat(request.amount())},
                                {"recipient", request.recipient()},
                                {"reference", request.reference()}});
}

absl::StatusOr<Entry> InputEntry(const v1::AppendInputRequest& request, absl::Time time) {
  ABSL_RETURN_IF_ERROR(CheckId("job_id", request.job_id()));
  if (request.input_digest().size() != tlog::kHashBytes) {
    return absl::InvalidArgumentError("input_digest must be 32 raw bytes");
  }
  return MakeEntry(kInputKind, request.job_id(), time,
                   json::Object{{"jobId", request.job_id()},
                                {"exitCode", request.exit_code()},
                                {"inputDigest", crypto::ToHex(request.input_digest())}});
}

absl::StatusOr<Entry> EventEntry(const v1::AppendEventRequest& request, absl::Time time) {
  ABSL_RETURN_IF_ERROR(CheckId("event_id", request.event_id()));
  json::Value fields = json::Object{{"eventId", request.event_id()}};
  if (request.has_admin()) {
    ABSL_RETURN_IF_ERROR(CheckId("admin.action", request.admin().action()));
    fields.Set("action", request.admin().action());
  } else {
    const v1::Refusal& refusal = RefusalIn(request);
    ABSL_RETURN_IF_ERROR(CheckId("the refusal's operation", refusal.operation()));
    ABSL_RETURN_IF_ERROR(CheckId("the refusal's code", refusal.code()));
    fields.Set("operation", refusal.operation());
    fields.Set("code", refusal.code());
    fields.Set("decision",
               DecisionJson(request.has_denial() ? "deny" : "error", refusal.decision()));
    fields.Set("omittedBefore", refusal.omitted_before());
  }
  return MakeEntry(KindOf(request), request.event_id(), time, std::move(fields));
}

std::string_view KindOf(const v1::AppendEventRequest& request) {
  if (request.has_admin()) return "admin";
  return request.has_denial() ? "denial" : "fault";
}

const v1::Refusal& RefusalIn(const v1::AppendEventRequest& request) {
  return request.has_denial() ? request.denial() : request.fault();
}

absl::StatusOr<Entry> KeyEntry(const tlog::VerifierKey& previous, const tlog::VerifierKey& next,
                               absl::Time time) {
  return MakeEntry(tlog::kKeyKind, previous.ToString(), time,
                   json::Object{{"previousKey", previous.ToString()}, {"key", next.ToString()}});
}

absl::Status CheckId(std::string_view field, std::string_view id) {
  if (!id.empty() && id.size() <= kMaxIdBytes && std::ranges::all_of(id, absl::ascii_isprint)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(field, " must be 1 to ", kMaxIdBytes, " printable ASCII characters"));
}

std::string EntryTime(absl::Time time) {
  return absl::FormatTime("%E4Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}

json::Value LimitName(job::v1::Limit limit) {
  if (limit == job::v1::LIMIT_UNSPECIFIED) return nullptr;
  return absl::AsciiStrToLower(absl::StripPrefix(job::v1::Limit_Name(limit), "LIMIT_"));
}

}  // namespace tollbox::ledger
