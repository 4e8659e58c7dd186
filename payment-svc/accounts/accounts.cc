#include "payment-svc/accounts/accounts.h"

#include "libs/evm/dollars.h"
#include "libs/json/json.h"

namespace tollbox::payment {
namespace {

namespace proto = account::v1;
using postgres::Transaction;

Problem NoAllowances() {
  return MakeProblem(ProblemKind::kNotFound, "not_found",
                     "This server takes no allowances. Buy credit at POST /credits instead.");
}

}  // namespace

absl::StatusOr<std::optional<Statement>> Accounts::StatementOf(const std::string& account_id) {
  return database_.Transact([&](Transaction& sql) -> std::optional<Statement> {
    const std::optional<Account> account = Account::Find(sql, account_id);
    if (!account) return std::nullopt;
    if (!account->IsAllowance()) {
      return Statement{.owner = account->owner,
                       .balance = std::max<int64_t>(CreditLeft(sql, account_id), 0),
                       .spent = account->spent,
                       .keys_replaced = account->keys_replaced};
    }
    const Position position = Position::Of(sql, {account_id}, rules_, clock_()).at(account_id);
    const Allowance& allowance = position.allowance;
    AskForLook(sql, {account_id});
    const int64_t left = std::min(position.left_today, position.left_in_wallet);
    return Statement{.owner = account->owner,
                     .balance = position.active ? std::max<int64_t>(left, 0) : 0,
                     .spent = account->spent,
                     .owed = allowance.owed,
                     .limit = {{allowance.daily_limit, position.refills_at, position.active}},
                     .keys_replaced = account->keys_replaced};
  });
}

void AccountService::AddTo(rpc::Server& server) {
  server.Handle(*this, &AccountService::GetAccount, &AccountService::GetAllowanceTerms,
                &AccountService::OpenAllowance);
}

Task<absl::StatusOr<proto::GetAccountResponse>> AccountService::GetAccount(
    proto::GetAccountRequest request) {
  proto::GetAccountResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_account(), co_await Describe(request.account_id()));
  co_return response;
}

Task<absl::StatusOr<proto::GetAllowanceTermsResponse>> AccountService::GetAllowanceTerms(
    proto::GetAllowanceTermsRequest request) {
  proto::GetAllowanceTermsResponse response;
  if (allowances_ == nullptr) {
    *response.mutable_refusal() = NoAllowances();
  } else {
    response.set_terms_json(json::Write(allowances_->Terms(request.url())));
  }
  co_return response;
}

Task<absl::StatusOr<proto::OpenAllowanceResponse>> AccountService::OpenAllowance(
    proto::OpenAllowanceRequest request) {
  CO_ASSIGN_OR_RETURN(const json::Value body, json::Parse(request.request_json()));
  Answer<std::string> id = std::unexpected(NoAllowances());
  if (allowances_ != nullptr) {
    CO_ASSIGN_OR_RETURN(id, co_await allowances_->Open(body, request.url()));
  }
  proto::OpenAllowanceResponse response;
  if (id) {
    CO_ASSIGN_OR_RETURN(*response.mutable_account(), co_await Describe(*id));
  } else {
    *response.mutable_refusal() = id.error();
  }
  co_return response;
}

Task<absl::StatusOr<proto::Account>> AccountService::Describe(const std::string& account_id) {
  CO_ASSIGN_OR_RETURN(const std::optional<Statement> statement,
                      co_await store_.Run([&] { return accounts_.StatementOf(account_id); }));
  if (!statement) co_return absl::NotFoundError("there is no account " + account_id);
  proto::Account account;
  account.set_id(account_id);
  account.set_owner(statement->owner);
  account.set_keys_replaced(statement->keys_replaced);
  account.set_balance(evm::FormatDollars(statement->balance));
  account.set_spent(evm::FormatDollars(statement->spent));
  account.set_owed(evm::FormatDollars(statement->owed));
  if (const auto& limit = statement->limit) {
    proto::Allowance& allowance = *account.mutable_allowance();
    allowance.set_daily_limit(evm::FormatDollars(limit->daily));
    allowance.mutable_refills_at()->set_seconds(absl::ToUnixSeconds(limit->refills_at));
    allowance.set_active(limit->active);
  }
  co_return account;
}

}  // namespace tollbox::payment
