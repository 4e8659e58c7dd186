#include "payment-svc/chain/node.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/http_client/http_client.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/abi.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::payment {
namespace {

using json::Object;
using json::Value;

constexpr int64_t kWidestLogRange = 2000;

absl::Status Garbled() { return absl::UnavailableError("the node's reply is malformed"); }

absl::StatusOr<int64_t> NumberOf(const Value& value) {
  const std::optional<evm::Word> word = evm::Word::ParseQuantity(value.Text());
  if (!word) return Garbled();
  return word->Saturated();
}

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

Value ToJson(const ContractCall& call) {
  return Object{{"from", call.from.ToString()},
                {"to", call.to.ToString()},
                {"data", crypto::ToHex(call.data)}};
}

absl::StatusOr<Value> Post(const http_client::Request& request) {
  const absl::StatusOr<http_client::Response> response = http_client::Send(request);
  if (!response.ok()) return absl::UnavailableError(response.status().message());
  const Value reply = json::Parse(response->body).value_or(Value());
  if (const Value& error = reply["error"]; !error.IsNull()) {
    const std::string_view message = error["message"].Text();
    const bool reverted =
        error["code"].AsInteger() == 3 || absl::StrContainsIgnoreCase(message, "revert");
    return absl::Status(reverted ? absl::StatusCode::kAborted : absl::StatusCode::kUnavailable,
                        absl::StrCat("the node says ", text::Quote(message)));
  }
  if (response->status != 200) {
    return absl::UnavailableError(absl::StrCat("the node answers HTTP ", response->status));
  }
  if (!reply.AsObject()) return Garbled();
  return reply["result"];
}

}  // namespace

At At::Number(int64_t block) { return {absl::StrCat("0x", absl::Hex(block))}; }

absl::StatusOr<Value> Node::Call(std::string_view method, json::Array parameters) const {
  http_client::Request request{
      .method = "POST",
      .headers = {{"Content-Type", "application/json"}},
      .body = json::Write(Object{
          {"jsonrpc", "2.0"}, {"id", 1}, {"method", method}, {"params", std::move(parameters)}}),
      .timeout = timeout_};
  absl::StatusOr<Value> result;
  const size_t first = preferred_;
  for (size_t tried = 0; tried < urls_.size(); ++tried) {
    const size_t index = (first + tried) % urls_.size();
    request.url = urls_[index];
    result = Post(request);
    if (absl::IsUnavailable(result.status())) continue;
    preferred_ = index;
    return result;
  }
  return absl::UnavailableError(absl::StrCat(method, ": ", result.status().message()));
}

absl::StatusOr<int64_t> Node::CallForNumber(std::string_view method, json::Array parameters) const {
  ABSL_ASSIGN_OR_RETURN(const Value result, Call(method, std::move(parameters)));
  return NumberOf(result);
}

absl::StatusOr<int64_t> Node::ChainId() const { return CallForNumber("eth_chainId", {}); }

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

absl::StatusOr<int64_t> Node::Balance(const evm::Address& account) const {
  return CallForNumber("eth_getBalance", {account.ToString(), At::Latest().tag});
}

absl::StatusOr<int64_t> Node::TransactionCount(const evm::Address& account, const At& at) const {
  return CallForNumber("eth_getTransactionCount", {account.ToString(), at.tag});
}

absl::StatusOr<std::string> Node::Read(const ContractCall& call, const At& at) const {
  ABSL_ASSIGN_OR_RETURN(const Value result, Call("eth_call", {ToJson(call), at.tag}));
  std::optional<std::string> bytes = crypto::FromHex(result.Text());
  if (!bytes) return Garbled();
  return *std::move(bytes);
}

absl::StatusOr<evm::Word> Node::ReadWord(const ContractCall& call, const At& at) const {
  ABSL_ASSIGN_OR_RETURN(const std::string returned, Read(call, at));
  const std::optional<evm::Word> word = evm::DecodeWord(returned);
  if (!word) return Garbled();
  return *word;
}

absl::StatusOr<int64_t> Node::EstimateGas(const ContractCall& call) const {
  return CallForNumber("eth_estimateGas", {ToJson(call), At::Pending().tag});
}

absl::Status Node::Broadcast(std::string_view signed_transaction) const {
  return Call("eth_sendRawTransaction", {crypto::ToHex(signed_transaction)}).status();
}

absl::StatusOr<std::optional<Receipt>> Node::GetReceipt(const std::string& hash) const {
  ABSL_ASSIGN_OR_RETURN(const Value found, Call("eth_getTransactionReceipt", {hash}));
  if (found["blockNumber"].IsNull()) return std::nullopt;
  Receipt receipt{.transaction = hash};
  ABSL_ASSIGN_OR_RETURN(receipt.block, NumberOf(found["blockNumber"]));
  ABSL_ASSIGN_OR_RETURN(const int64_t status, NumberOf(found["status"]));
  if (status != 1) return receipt;
  if (!found["logs"].AsArray()) return Garbled();
  for (const Value& log : *found["logs"].AsArray()) {
    ABSL_ASSIGN_OR_RETURN(receipt.logs.emplace_back(), LogOf(log));
  }
  return receipt;
}

absl::StatusOr<std::optional<Log>> Node::FindLog(const evm::Address& contract,
                                                 const json::Array& topics, int64_t first_block,
                                                 int64_t last_block) const {
  int64_t range = kWidestLogRange;
  while (last_block >= first_block) {
    const int64_t from = std::max(first_block, last_block - range + 1);
    const absl::StatusOr<Value> logs =
        Call("eth_getLogs", {Object{{"address", contract.ToString()},
                                    {"topics", topics},
                                    {"fromBlock", At::Number(from).tag},
                                    {"toBlock", At::Number(last_block).tag}}});
    // Nodes word their limits in many ways, so any failure is first taken for one.
    if (!logs.ok() && from < last_block) {
      range = std::max<int64_t>(1, (last_block - from + 1) / 8);
      continue;
    }
    ABSL_RETURN_IF_ERROR(logs.status());
    if (!logs->AsArray()) return Garbled();
    if (!logs->AsArray()->empty()) return LogOf(logs->AsArray()->back());
    last_block = from - 1;
  }
  return std::nullopt;
}

}  // namespace tollbox::payment
