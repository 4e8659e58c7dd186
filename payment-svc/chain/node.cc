#include "payment-svc/chain/node.h"

#include <absl/numeric/int128.h>
#include <absl/status/status_macros.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <random>

#include "common/http_client/http_client.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/abi.h"
#include "libs/evm/signature.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::payment {
namespace {

using absl::StatusCode;
using json::Object;
using json::Value;

constexpr absl::Duration kFirstPause = absl::Milliseconds(25);
constexpr absl::Duration kLongestPause = absl::Seconds(1);
// A node that is down should cost a caller little time. One that is busy is worth waiting for.
constexpr int kRoundsWhileDown = 6;
constexpr size_t kLargestReply = 4 << 20;
constexpr StatusCode kBusy = StatusCode::kResourceExhausted;
constexpr StatusCode kSlow = StatusCode::kDeadlineExceeded;

bool Mentions(std::string_view message, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    return absl::StrContainsIgnoreCase(message, phrase);
  });
}

// Providers agree on few codes, so their words count too.
StatusCode KindOf(const Value& error) {
  const std::string_view message = error["message"].Text();
  const int64_t code = error["code"].AsInteger().value_or(0);
  if (code == 3 || Mentions(message, {"revert"})) return StatusCode::kAborted;
  const bool throttled =
      code == 429 || Mentions(message, {"rate limit", "rate exceeded", "request limit",
                                        "too many requests", "over capacity"});
  const bool behind =
      Mentions(message, {"header not found", "block not found", "unknown block",
                         "beyond current head", "BlockOutOfRange", "block is out of range"});
  if (throttled || behind) return kBusy;
  if (Mentions(message, {"timed out", "timeout", "deadline exceeded"})) return kSlow;
  const bool broken = Mentions(message, {"internal error", "try again", "no backend", "not healthy",
                                         "backend offline", "invalid response"});
  return broken ? StatusCode::kUnavailable : StatusCode::kFailedPrecondition;
}

// A provider's screening of one transaction's addresses is not a refusal of us.
bool RefusesUs(const http_client::Response& response) {
  return response.status >= 401 && response.status <= 403 && !Mentions(response.body, {"sanction"});
}

absl::StatusOr<Value> Interpret(std::string_view method, const http_client::Response& response) {
  if (response.status == 429) return absl::Status(kBusy, "the node answers HTTP 429");
  if (response.status == 504) return absl::Status(kSlow, "the node answers HTTP 504");
  if (method == "eth_sendRawTransaction" && RefusesUs(response)) {
    return absl::PermissionDeniedError(
        absl::StrCat("the node answers HTTP ", response.status,
                     " to a transaction; check your account with the provider of rpc_url"));
  }
  const Value reply = json::Parse(response.body).value_or(Value());
  if (const Value& error = reply["error"]; !error.IsNull()) {
    return absl::Status(KindOf(error),
                        absl::StrCat("the node says ", text::Quote(error["message"].Text())));
  }
  if (response.status != 200) {
    return absl::UnavailableError(absl::StrCat("the node answers HTTP ", response.status));
  }
  if (!reply.AsObject()) return absl::UnavailableError("the node's reply is not JSON-RPC");
  if (method == "eth_getBlockByNumber" && reply["result"].IsNull()) {
    return absl::Status(kBusy, "the node lacks that block");
  }
  return reply["result"];
}

// So that callers who were throttled together do not return together.
absl::Duration Jittered(absl::Duration pause) {
  thread_local std::minstd_rand random(std::random_device{}());
  return pause * std::uniform_real_distribution(0.5, 1.5)(random);
}

absl::Status Garbled() { return absl::UnavailableError("the node's reply is malformed"); }

absl::StatusOr<int64_t> NumberOf(const Value& value) {
  const std::optional<evm::Word> word = evm::Word::ParseQuantity(value.Text());
  if (!word) return Garbled();
  return word->Saturated();
}

absl::StatusOr<std::string> BytesOf(const Value& value) {
  std::optional<std::string> bytes = crypto::FromHex(value.Text());
  if (!bytes) return Garbled();
  return *std::move(bytes);
}

std::string Quantity(int64_t number) { return absl::StrCat("0x", absl::Hex(number)); }

absl::StatusOr<Log> LogOf(const Value& value) {
  const std::optional<evm::Address> contract = evm::Address::Parse(value["address"].Text());
  const std::optional<std::string> data = crypto::FromHex(value["data"].Text());
  const std::optional<evm::Word> hash = evm::Word::ParseHex(value["transactionHash"].Text());
  if (!contract || !data || !hash || !value["topics"].AsArray()) return Garbled();
  Log log{.contract = *contract, .data = *data, .transaction = hash->ToHex()};
  for (const Value& topic : *value["topics"].AsArray()) {
    const std::optional<evm::Word> word = evm::Word::ParseHex(topic.Text());
    if (!word) return Garbled();
    log.topics.push_back(*word);
  }
  return log;
}

int64_t FeeIn(const Value& receipt) {
  const auto field = [&](std::string_view name) {
    return absl::int128(NumberOf(receipt[name]).value_or(0));
  };
  const absl::int128 fee = field("gasUsed") * field("effectiveGasPrice") + field("l1Fee");
  return static_cast<int64_t>(std::min(fee, absl::int128(INT64_MAX)));
}

Value ToJson(const ContractCall& call) {
  return Object{{"from", call.from.ToString()},
                {"to", call.to.ToString()},
                {"data", crypto::ToHex(call.data)}};
}

absl::Status Unanswered(std::string_view method, const absl::Status& cause) {
  return absl::UnavailableError(absl::StrCat(method, ": ", cause.message()));
}

}  // namespace

absl::StatusOr<Value> Endpoints::Call(std::string_view method,
                                      const json::Array& parameters) const {
  const absl::Time deadline = absl::Now() + 2 * timeout_;
  absl::Duration pause = kFirstPause;
  for (int rounds_down = 0;; pause = std::min(2 * pause, kLongestPause)) {
    absl::StatusOr<Value> result = TryEach(method, parameters);
    const StatusCode code = result.status().code();
    if (code != StatusCode::kUnavailable && code != kBusy) return result;
    if (code != kBusy) ++rounds_down;
    if (rounds_down == kRoundsWhileDown || absl::Now() + pause >= deadline) {
      return absl::UnavailableError(result.status().message());
    }
    absl::SleepFor(Jittered(pause));
  }
}

// A refusal goes on to the next URL too: it may be that provider's own, such as a spent quota.
absl::StatusOr<Value> Endpoints::TryEach(std::string_view method,
                                         const json::Array& parameters) const {
  absl::Status failure = absl::UnavailableError("there is no node");
  const size_t first = preferred_;
  for (size_t tried = 0; tried < urls_.size(); ++tried) {
    const size_t index = (first + tried) % urls_.size();
    absl::StatusOr<Value> result = Post(index, method, parameters);
    if (result.ok() || absl::IsAborted(result.status())) {
      if (index != first) preferred_ = index;
      return result;
    }
    // Only a search for logs can be made smaller. To any other call, a slow node is down.
    if (result.status().code() == kSlow && method != "eth_getLogs") {
      result = absl::UnavailableError(result.status().message());
    }
    if (absl::IsUnavailable(failure)) failure = result.status();
  }
  return failure;
}

std::vector<Value> Endpoints::Poll(std::string_view method) const {
  std::vector<Value> answers;
  for (size_t index = 0; index < urls_.size(); ++index) {
    if (absl::StatusOr<Value> answer = Post(index, method, {}); answer.ok()) {
      answers.push_back(*std::move(answer));
    }
  }
  return answers;
}

absl::StatusOr<Value> Endpoints::Post(size_t index, std::string_view method,
                                      const json::Array& parameters) const {
  const absl::StatusOr<http_client::Response> response = http_client::Send(
      {.method = "POST",
       .url = urls_[index],
       .headers = {{"Content-Type", "application/json"}},
       .body = json::Write(
           json::Object{{"jsonrpc", "2.0"}, {"id", 1}, {"method", method}, {"params", parameters}}),
       .timeout = timeout_,
       .max_response_bytes = kLargestReply});
  // Like a node's own limit on logs, it is met by asking for less.
  if (absl::IsResourceExhausted(response.status())) {
    return absl::FailedPreconditionError(response.status().message());
  }
  if (response.status().code() == kSlow) return response.status();
  if (!response.ok()) return absl::UnavailableError(response.status().message());
  return Interpret(method, *response);
}

At At::Number(int64_t block) { return {Quantity(block)}; }

absl::StatusOr<Value> Node::Call(std::string_view method, const json::Array& parameters) const {
  absl::StatusOr<Value> result = endpoints_.Call(method, parameters);
  if (result.ok() || absl::IsAborted(result.status())) return result;
  if (absl::IsPermissionDenied(result.status())) return result;
  return Unanswered(method, result.status());
}

absl::StatusOr<int64_t> Node::CallForNumber(std::string_view method,
                                            const json::Array& parameters) const {
  ABSL_ASSIGN_OR_RETURN(const Value result, Call(method, parameters));
  return NumberOf(result);
}

absl::StatusOr<int64_t> Node::ChainId() const {
  ABSL_ASSIGN_OR_RETURN(const int64_t chain_id, CallForNumber("eth_chainId", {}));
  if (endpoints_.size() == 1) return chain_id;
  for (const Value& answer : endpoints_.Poll("eth_chainId")) {
    const int64_t other = NumberOf(answer).value_or(chain_id);
    if (other == chain_id) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("rpc_url lists nodes of two chains, ", chain_id, " and ", other,
                     ". Remove those that are not on the configured network."));
  }
  return chain_id;
}

absl::StatusOr<Block> Node::GetBlock(const At& at) const {
  ABSL_ASSIGN_OR_RETURN(const Value block, Call("eth_getBlockByNumber", {at.tag, false}));
  ABSL_ASSIGN_OR_RETURN(const int64_t number, NumberOf(block["number"]));
  ABSL_ASSIGN_OR_RETURN(const int64_t seconds, NumberOf(block["timestamp"]));
  ABSL_ASSIGN_OR_RETURN(const int64_t base_fee, NumberOf(block["baseFeePerGas"]));
  return Block{number, absl::FromUnixSeconds(seconds), base_fee};
}

absl::StatusOr<int64_t> Node::PriorityFee() const {
  return CallForNumber("eth_maxPriorityFeePerGas", {});
}

absl::StatusOr<int64_t> Node::DataFee(int64_t transaction_bytes) const {
  const ContractCall call{
      .to = *evm::Address::Parse("0x420000000000000000000000000000000000000F"),
      .data = evm::EncodeCall("getL1FeeUpperBound(uint256)", {evm::Word(transaction_bytes)})};
  const absl::StatusOr<std::string> returned = Read(call, At::Latest());
  if (!returned.ok()) return Unanswered("the gas price oracle", returned.status());
  // An address with no code returns nothing.
  return evm::DecodeWord(*returned).value_or(evm::Word()).Saturated();
}

absl::StatusOr<evm::Word> Node::Balance(const evm::Address& account) const {
  ABSL_ASSIGN_OR_RETURN(const Value wei,
                        Call("eth_getBalance", {account.ToString(), At::Latest().tag}));
  const std::optional<evm::Word> word = evm::Word::ParseQuantity(wei.Text());
  if (!word) return Garbled();
  return *word;
}

absl::StatusOr<int64_t> Node::TransactionCount(const evm::Address& account, const At& at) const {
  return CallForNumber("eth_getTransactionCount", {account.ToString(), at.tag});
}

absl::StatusOr<std::string> Node::Code(const evm::Address& account) const {
  ABSL_ASSIGN_OR_RETURN(const Value code,
                        Call("eth_getCode", {account.ToString(), At::Latest().tag}));
  return BytesOf(code);
}

absl::StatusOr<std::vector<bool>> Node::AreCodeless(std::span<const evm::Address> accounts) const {
  const Value probe = Object{{"data", crypto::ToHex(evm::multicall::CodelessProbe(accounts))}};
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> flags, TryCall(probe, At::Latest()));
  std::vector<bool> codeless(accounts.size());
  if (!flags || flags->size() != accounts.size()) return codeless;
  for (size_t i = 0; i < accounts.size(); ++i) codeless[i] = (*flags)[i] == 1;
  return codeless;
}

absl::StatusOr<std::string> Node::Read(const ContractCall& call, const At& at) const {
  ABSL_ASSIGN_OR_RETURN(const Value result, Call("eth_call", {ToJson(call), at.tag}));
  return BytesOf(result);
}

absl::StatusOr<evm::Word> Node::ReadWord(const ContractCall& call, const At& at) const {
  ABSL_ASSIGN_OR_RETURN(const std::string returned, Read(call, at));
  const std::optional<evm::Word> word = evm::DecodeWord(returned);
  if (!word) return Garbled();
  return *word;
}

absl::StatusOr<std::optional<std::string>> Node::Try(const ContractCall& call, int64_t gas,
                                                     const At& at) const {
  Value limited = ToJson(call);
  limited.Set("gas", Quantity(gas));
  return TryCall(limited, at);
}

absl::StatusOr<std::optional<std::string>> Node::TryCall(const Value& call, const At& at) const {
  const absl::StatusOr<Value> result = endpoints_.Call("eth_call", {call, at.tag});
  if (absl::IsUnavailable(result.status())) return Unanswered("eth_call", result.status());
  if (!result.ok()) return std::nullopt;
  return BytesOf(*result);
}

absl::StatusOr<bool> Node::WalletAccepts(const evm::Address& wallet, const evm::Word& digest,
                                         std::string_view signature,
                                         const evm::Address& asker) const {
  const std::string bare = evm::eip1271::Unwrap(signature).value_or(std::string(signature));
  const absl::StatusOr<std::string> returned =
      Read({asker, wallet, evm::eip1271::CallData(digest, bare)}, At::Pending());
  if (absl::IsAborted(returned.status())) return false;
  if (!returned.ok()) return returned.status();
  return evm::eip1271::Accepted(*returned);
}

absl::StatusOr<int64_t> Node::EstimateGas(const ContractCall& call) const {
  return CallForNumber("eth_estimateGas", {ToJson(call), At::Pending().tag});
}

absl::Status Node::Broadcast(std::string_view signed_transaction) const {
  const absl::Status sent =
      Call("eth_sendRawTransaction", {crypto::ToHex(signed_transaction)}).status();
  const bool known = absl::StrContainsIgnoreCase(sent.message(), "already known") ||
                     absl::StrContainsIgnoreCase(sent.message(), "already imported");
  return known ? absl::OkStatus() : sent;
}

absl::StatusOr<std::optional<Receipt>> Node::GetReceipt(const std::string& hash) const {
  ABSL_ASSIGN_OR_RETURN(const Value found, Call("eth_getTransactionReceipt", {hash}));
  if (found["blockNumber"].IsNull()) return std::nullopt;
  Receipt receipt{.transaction = hash, .fee = FeeIn(found)};
  ABSL_ASSIGN_OR_RETURN(receipt.block, NumberOf(found["blockNumber"]));
  ABSL_ASSIGN_OR_RETURN(const int64_t status, NumberOf(found["status"]));
  if (status != 1) return receipt;
  if (!found["logs"].AsArray()) return Garbled();
  for (const Value& log : *found["logs"].AsArray()) {
    ABSL_ASSIGN_OR_RETURN(receipt.logs.emplace_back(), LogOf(log));
  }
  return receipt;
}

absl::StatusOr<Receipt> Node::GetPastReceipt(const std::string& hash, int64_t block) const {
  if (!evm::Word::ParseHex(hash)) return Receipt{};
  ABSL_ASSIGN_OR_RETURN(std::optional<Receipt> receipt, GetReceipt(hash));
  if (receipt) return *std::move(receipt);
  ABSL_ASSIGN_OR_RETURN(const Block head, GetBlock(At::Latest()));
  if (head.number < block) return absl::UnavailableError("the node is behind the books");
  ABSL_ASSIGN_OR_RETURN(receipt, GetReceipt(hash));
  return receipt.value_or(Receipt{});
}

absl::StatusOr<LogWindow> Node::ReadLogs(const evm::Address& contract, const json::Array& topics,
                                         int64_t first_block, int64_t last_block) const {
  // A little wider each time, so that a limit which has passed is forgotten.
  int64_t range = std::min(log_range_ + log_range_ / 8 + 1, kWidestLogRange);
  while (true) {
    LogWindow window{.last_block = std::min(last_block, first_block + range - 1)};
    const absl::StatusOr<Value> logs =
        endpoints_.Call("eth_getLogs", {Object{{"address", contract.ToString()},
                                               {"topics", topics},
                                               {"fromBlock", At::Number(first_block).tag},
                                               {"toBlock", At::Number(window.last_block).tag}}});
    // Nodes word their limits in many ways, so any refusal is first taken for one. A try that times
    // out takes seconds, so fewer of those must do.
    const bool slow = logs.status().code() == kSlow;
    if ((slow || absl::IsFailedPrecondition(logs.status())) && first_block < window.last_block) {
      range = std::max<int64_t>(1, (window.last_block - first_block + 1) / (slow ? 8 : 2));
      continue;
    }
    if (!logs.ok()) return Unanswered("eth_getLogs", logs.status());
    if (!logs->AsArray()) return Garbled();
    log_range_ = range;
    for (const Value& log : *logs->AsArray()) {
      ABSL_ASSIGN_OR_RETURN(window.logs.emplace_back(), LogOf(log));
    }
    return window;
  }
}

absl::StatusOr<std::optional<Log>> Node::FindLog(const evm::Address& contract,
                                                 const json::Array& topics, int64_t first_block,
                                                 int64_t last_block) const {
  while (first_block <= last_block) {
    ABSL_ASSIGN_OR_RETURN(const LogWindow window,
                          ReadLogs(contract, topics, first_block, last_block));
    if (!window.logs.empty()) return window.logs.front();
    first_block = window.last_block + 1;
  }
  return std::nullopt;
}

}  // namespace tollbox::payment
