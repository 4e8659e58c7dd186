#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "gateway/overload/admission.h"
#include "gateway/request/qualify.h"
#include "gateway/rest/routes.h"
#include "gateway/services/enforcer.h"
#include "gateway/sessions/views.h"
#include "libs/json/json.h"
#include "operations/accounts/credits.h"
#include "tollbox/account/v1/account.pb.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::gateway::rest {
namespace {

using account::v1::Account;
using json::Object;

constexpr size_t kMaxApplicationBytes = 64 << 10;

Task<Answer<Account>> FindAccount(const Services& services, std::string account_id) {
  account::v1::GetAccountRequest request;
  request.set_account_id(std::move(account_id));
  auto found = co_await services.payment.Ask<account::v1::GetAccountResponse>(request);
  CO_RETURN_IF_REFUSED(found);
  co_return found->account();
}

Task<Answer<std::string>> IssueKey(const Services& services, const Account& account) {
  iam::v1::CreateKeyRequest request;
  iam::v1::Grant& grant = *request.mutable_grant();
  // It shares its owner's limits, or each new key would be a way round them.
  grant.set_name(absl::StrCat("wallet:", absl::AsciiStrToLower(account.owner())));
  grant.set_billing(job::v1::BILLING_ACCOUNT);
  grant.set_account_id(account.id());
  auto created = co_await services.iam.Ask<iam::v1::CreateKeyResponse>(request);
  CO_RETURN_IF_REFUSED(created);
  co_return created->api_key();
}

json::Value Describe(const Account& account) {
  json::Value fields = Object{{"accountId", account.id()},
                              {"balance", account.balance()},
                              {"spent", account.spent()},
                              {"owed", account.owed()},
                              {"refillsAt", nullptr}};
  if (!account.has_allowance()) return fields;
  const absl::Time refills_at = absl::FromUnixSeconds(account.allowance().refills_at().seconds());
  fields.Set("refillsAt", absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", refills_at, absl::UTCTimeZone()));
  fields.Set("dailyLimit", account.allowance().daily_limit());
  fields.Set("active", account.allowance().active());
  return fields;
}

// A new account has the id of the job that bought it, and its key is made anew for each reply,
// until its owner signs in.
Task<Answer<Object>> IssueCreditKey(const Services& services, const Request& request,
                                    std::string job_id) {
  const std::string& topped_up = request.caller.account_id();
  Answer<Account> account = co_await FindAccount(services, topped_up.empty() ? job_id : topped_up);
  CO_RETURN_IF_REFUSED(account);
  Object members = {{"balance", account->balance()}};
  if (!topped_up.empty() || account->keys_replaced()) co_return members;
  Answer<std::string> key = co_await IssueKey(services, *account);
  CO_RETURN_IF_REFUSED(key);
  members.emplace_back("apiKey", *std::move(key));
  co_return members;
}

std::string AllowancesUrl(const Pipeline& pipeline) {
  return pipeline.settings().public_url + "/allowances";
}

Task<Answer<http::Response>> GetAccount(const Pipeline& pipeline, const Services& services,
                                        http::Request received) {
  Answer<job::v1::Caller> caller = co_await pipeline.Identify(received.origin);
  CO_RETURN_IF_REFUSED(caller);
  if (caller->key_id().empty()) {
    co_return Refuse(ProblemKind::kUnauthenticated, "api_key_required",
                     "Send the key that POST /credits or POST /allowances gave, as X-API-Key.");
  }
  if (caller->account_id().empty()) {
    co_return Refuse(ProblemKind::kNotFound, "not_found",
                     "This key draws on no credit and no allowance.");
  }
  Answer<Account> account = co_await FindAccount(services, caller->account_id());
  CO_RETURN_IF_REFUSED(account);
  co_return http::JsonResponse(Describe(*account));
}

Task<Answer<http::Response>> GetTerms(const Pipeline& pipeline, const Services& services,
                                      http::Request received) {
  CO_RETURN_IF_REFUSED(co_await pipeline.Identify(received.origin));
  account::v1::GetAllowanceTermsRequest request;
  request.set_url(AllowancesUrl(pipeline));
  auto terms = co_await services.payment.Ask<account::v1::GetAllowanceTermsResponse>(request);
  CO_RETURN_IF_REFUSED(terms);
  if (terms->has_refusal()) co_return std::unexpected(terms->refusal());
  co_return http::TextResponse(terms->terms_json(), "application/json");
}

Task<Answer<http::Response>> OpenAllowance(const Pipeline& pipeline, const Services& services,
                                           http::Request received) {
  CO_RETURN_IF_REFUSED(co_await pipeline.Identify(received.origin));
  const Answer<json::Value> body = ParseRequest(received.body, "The body");
  CO_RETURN_IF_REFUSED(body);
  // It reads the chain and writes rows, and no money moves.
  CO_RETURN_IF_REFUSED(received.origin.ticket->MayTryPayment());
  received.origin.ticket->NoteFailedPayment();
  account::v1::OpenAllowanceRequest request;
  request.set_url(AllowancesUrl(pipeline));
  request.set_request_json(json::Write(*body));
  auto opened =
      co_await services.payment.Ask<account::v1::OpenAllowanceResponse>(request, 3 * kCallTimeout);
  CO_RETURN_IF_REFUSED(opened);
  if (!opened->has_account()) co_return std::unexpected(opened->refusal());
  Answer<std::string> key = co_await IssueKey(services, opened->account());
  CO_RETURN_IF_REFUSED(key);
  json::Value reply = Describe(opened->account());
  reply.Set("apiKey", *std::move(key));
  co_return http::JsonResponse(reply);
}

json::Value DescribeWallet(const account::v1::SignInResponse& signed_in,
                           const session::v1::RecoverWalletResponse& recovered) {
  json::Array accounts, sessions, snapshots;
  for (const Account& account : signed_in.accounts()) {
    accounts.emplace_back(Describe(account)).Set("apiKey", recovered.api_keys().at(account.id()));
  }
  for (const session::v1::Session& open : recovered.sessions()) {
    sessions.emplace_back(ViewOf(open)).Set("sessionToken", recovered.tokens().at(open.id()));
  }
  for (const session::v1::Snapshot& snapshot : recovered.snapshots()) {
    snapshots.emplace_back(ViewOf(snapshot))
        .Set("sessionToken", recovered.tokens().at(snapshot.session_id()));
  }
  return Object{{"wallet", signed_in.wallet()},
                {"accounts", std::move(accounts)},
                {"sessions", std::move(sessions)},
                {"snapshots", std::move(snapshots)}};
}

// It looks at no key, since a client may still be sending the one that no longer works.
Task<Answer<http::Response>> SignIn(const Pipeline& pipeline, const Services& services,
                                    http::Request received) {
  account::v1::SignInRequest request;
  request.set_url(pipeline.settings().public_url + "/sign-in");
  request.set_proof(FindHeader(received.origin.headers, "sign-in-with-x"));
  if (!request.proof().empty()) {
    // It may read the chain, it writes rows, and no money moves.
    CO_RETURN_IF_REFUSED(received.origin.ticket->MayTryPayment());
    received.origin.ticket->NoteFailedPayment();
  }
  auto signed_in =
      co_await services.payment.Ask<account::v1::SignInResponse>(request, 3 * kCallTimeout);
  CO_RETURN_IF_REFUSED(signed_in);
  if (signed_in->has_refusal()) co_return std::unexpected(signed_in->refusal());
  job::v1::Caller wallet;
  wallet.set_payer(signed_in->wallet());
  CO_RETURN_IF_REFUSED(co_await services.enforcer->Screen(wallet, "sign_in"));

  session::v1::RecoverWalletRequest recovery;
  recovery.set_wallet(signed_in->wallet());
  for (const Account& account : signed_in->accounts()) recovery.add_account_ids(account.id());
  auto recovered = co_await services.iam.Ask<session::v1::RecoverWalletResponse>(recovery);
  CO_RETURN_IF_REFUSED(recovered);
  co_return http::JsonResponse(DescribeWallet(*signed_in, *recovered));
}

}  // namespace

void AddAccountRoutes(http::Router& router, Pipeline& pipeline, const Services& services) {
  const auto bound = [&](auto handler) {
    return std::bind_front(handler, std::cref(pipeline), std::cref(services));
  };
  AddPrivateJobRoute(router, pipeline, operations::Credits(),
                     std::bind_front(IssueCreditKey, std::cref(services)));
  router.Add({"GET", "/account", 0, bound(GetAccount)});
  router.Add({"POST", "/sign-in", kMaxApplicationBytes, bound(SignIn)});
  router.Add({"GET", "/allowances", 0, bound(GetTerms)});
  router.Add({"POST", "/allowances", kMaxApplicationBytes, bound(OpenAllowance)});
}

}  // namespace tollbox::gateway::rest
