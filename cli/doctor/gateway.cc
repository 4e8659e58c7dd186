#include <absl/strings/str_cat.h>

#include "cli/client/receipt.h"
#include "cli/doctor/checks.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"

namespace tollbox::cli::doctor {
namespace {

constexpr char kSeeLogs[] = "Read the newest lines in the data folder's logs/.";

std::string_view CureFor(const Reply& refusal, const Gateway& gateway) {
  switch (refusal.status) {
    case 401:
      return "Give --api-key-file with a key that this gateway knows.";
    case 402:
      return gateway.wallet ? "Use a wallet that holds USDC on the gateway's network."
                            : "Give --wallet-key-file, or set TOLLBOX_WALLET_KEY.";
    case 403:
    case 429:
      return "Let the policy allow `exec` for this caller.";
    default:
      return kSeeLogs;
  }
}

void CheckReceipt(const Gateway& gateway, const json::Value& request, const json::Value& reply,
                  const std::optional<tlog::VerifierKey>& log_key, Report& report) {
  if (!log_key) return report.Warn("receipt", "not checked", "Give the log's key as --log-key.");
  const absl::StatusOr<ProvedReceipt> proved = ProveExchange(gateway, request, reply, *log_key);
  if (proved.ok()) return report.Pass("receipt", "verified " + proved->proof_hash);
  report.Fail(
      "receipt", proved.status().message(),
      "Check that --log-key is this gateway's keys/log.pub, and run `tollbox audit` there.");
}

}  // namespace

void CheckGateway(const Gateway& gateway, Report& report) {
  const absl::StatusOr<Reply> reply = Gateway{.url = gateway.url}.Send({.route = "/readyz"});
  if (!reply.ok()) {
    report.Fail("gateway", reply.status().message(),
                "Start it with `tollbox up`, or correct --url.");
  } else if (!reply->ok()) {
    report.Fail("gateway", reply->Problem(), kSeeLogs);
  } else {
    report.Pass("gateway", "every service is serving at " + gateway.url);
  }
}

void CheckPaidCall(const Gateway& gateway, const std::optional<tlog::VerifierKey>& log_key,
                   Report& report) {
  const std::string word = crypto::RandomUuid();
  const json::Value request =
      json::Object{{"command", "echo " + word}, {"agentId", "tollbox-doctor"}};
  const absl::StatusOr<Reply> reply = gateway.Send({.method = "POST",
                                                    .route = "/exec",
                                                    .body = json::Write(request),
                                                    .idempotency_key = crypto::RandomUuid()});
  if (!reply.ok()) {
    const bool declined = absl::IsFailedPrecondition(reply.status());
    return report.Fail("payment", reply.status().message(),
                       declined ? "Compare --max with the gateway's price for `exec`." : kSeeLogs);
  }
  if (!reply->ok()) return report.Fail("payment", reply->Problem(), CureFor(*reply, gateway));
  if (reply->json["stdout"].Text() != word + "\n") {
    return report.Fail("payment", "the job did not print what it was told to", kSeeLogs);
  }
  if (reply->payment) {
    report.Pass("payment", absl::StrCat("paid $", evm::FormatDollars(reply->payment->amount),
                                        " on ", reply->payment->network, " for a job, which ran"));
  } else {
    report.Pass("payment", "a job ran, and no payment was asked for");
  }
  CheckReceipt(gateway, request, reply->json, log_key, report);
}

}  // namespace tollbox::cli::doctor
