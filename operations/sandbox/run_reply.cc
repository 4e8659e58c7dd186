#include "operations/sandbox/run_reply.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/util/time_util.h>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "operations/sandbox/output.h"
#include "operations/sandbox/run.h"
#include "operations/sandbox/run_limits.h"
#include "operations/sandbox/workspace.h"

namespace tollbox::operations {
namespace {

using google::protobuf::util::TimeUtil;
using json::Object;

std::string_view SandboxState(const job::v1::Outcome& outcome) {
  return outcome.sandbox_destroyed() ? "destroyed" : "cleanup_failed";
}

// All of a reply's ids are the job's, under the prefixes that this route's clients expect.
std::string Id(std::string_view prefix, std::string_view job_id) {
  return absl::StrCat(prefix, "_", absl::StrReplaceAll(job_id, {{"-", ""}}));
}

std::string Hash(std::string_view text) {
  return "sha256:" + absl::BytesToHexString(crypto::Sha256({text}));
}

Object Output(const Call& call, const job::v1::Outcome& outcome) {
  const auto& missing = outcome.missing_artifacts();
  return {
      {"kind", "execution"},
      {"sessionId", Id("sbx", call.job_id)},
      {"executionId", Id("exec", call.job_id)},
      {"sessionState", SandboxState(outcome)},
      {"exitCode", outcome.exit_code()},
      {"stdoutBase64", absl::Base64Escape(outcome.standard_output())},
      {"stderrBase64", absl::Base64Escape(outcome.standard_error())},
      {"truncated", outcome.standard_output_truncated() || outcome.standard_error_truncated()},
      {"limitExceeded", LimitName(outcome.limit_exceeded())},
      {"cpuMillis", TimeUtil::DurationToMilliseconds(outcome.cpu_time())},
      {"durationMs", TimeUtil::DurationToMilliseconds(outcome.wall_time())},
      {"artifacts", RenderArtifacts(call.arguments, outcome)},
      {"missingArtifacts", Object(missing.begin(), missing.end())},
  };
}

Object Evidence(const Call& call, const job::v1::Job& job, const job::v1::Outcome& outcome) {
  const job::v1::Isolation& isolation = outcome.isolation();
  return {
      {"executionId", Id("exec", call.job_id)},
      {"classId", job.price_class()},
      {"requestedLimits", CompleteRunLimits(call.arguments["limits"])},
      {"runtime", Object{{"isolation", isolation.launcher()},
                         {"imageDigest", isolation.image_digest()},
                         {"network", isolation.network()}}},
      {"cleanup", Object{{"state", SandboxState(outcome)}}},
  };
}

Object Settlement(const Sale& sale) {
  const std::string_view reference = sale.reference.empty() ? sale.job_id : sale.reference;
  return {{"status", sale.payment.amount() > 0 ? "settled" : "not_required"},
          {"reference", reference},
          {"referenceHash", Hash(reference)}};
}

}  // namespace

json::Value RenderRun(const Call& call, const job::v1::Job& job, const job::v1::Outcome& outcome) {
  return Object{
      {"operationId", Id("op", call.job_id)},
      {"productId", kSandboxRun},
      {"requestHash", Hash(json::Canonical(call.arguments))},
      {"result", Object{{"output", Output(call, outcome)}}},
      {"execution", Evidence(call, job, outcome)},
  };
}

Object EncloseRun(const Call& call, const Sale& sale) {
  json::Value receipt = Object{
      {"receiptId", Id("rcpt", sale.job_id)},
      {"operationId", Id("op", sale.job_id)},
      {"productId", kSandboxRun},
      {"requestHash", Hash(json::Canonical(call.arguments))},
      {"resultHash", Hash(sale.result)},
      {"customerCharge", Object{{"asset", "USDC"},
                                {"amountAtomic", absl::StrCat(sale.payment.amount())},
                                {"decimals", 6}}},
      {"settlement", Settlement(sale)},
  };
  receipt.Set("receiptHash", Hash(json::Canonical(receipt)));
  return {{"state", "RECEIPTED"}, {"receipt", std::move(receipt)}};
}

}  // namespace tollbox::operations
