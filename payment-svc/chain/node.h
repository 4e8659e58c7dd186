#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libs/evm/types.h"
#include "libs/json/value.h"

namespace tollbox::payment {

// JSON-RPC over URLs that serve one chain. Calls block, and are thread-safe.
//
// A request whose reply is lost, throttled or from a node that lacks the block goes to the next
// URL, and round again after a pause, for up to twice the timeout. So it must be safe to repeat.
class Endpoints {
 public:
  Endpoints(std::vector<std::string> urls, absl::Duration timeout)
      : urls_(std::move(urls)), timeout_(timeout) {}

  //   Aborted             the contract reverted; the message is the node's
  //   FailedPrecondition  a node understood the request, and refused it
  //   PermissionDenied    the provider takes no transactions from us
  //   DeadlineExceeded    a search for logs took too long, and is not repeated
  //   Unavailable         no node answered
  absl::StatusOr<json::Value> Call(std::string_view method, const json::Array& parameters) const;

  // Asks each URL once, and gives the answers that came.
  std::vector<json::Value> Poll(std::string_view method) const;

  // For a node that answers, but may have stopped following the chain.
  void PreferNext() const { preferred_ = (preferred_ + 1) % urls_.size(); }
  size_t size() const { return urls_.size(); }

 private:
  absl::StatusOr<json::Value> Post(size_t index, std::string_view method,
                                   const json::Array& parameters) const;
  absl::StatusOr<json::Value> TryEach(std::string_view method, const json::Array& parameters) const;

  const std::vector<std::string> urls_;
  const absl::Duration timeout_;
  // The one that answered last.
  mutable std::atomic<size_t> preferred_ = 0;
};

struct Block {
  int64_t number = 0;
  absl::Time time;
  int64_t base_fee = 0;
};

struct Log {
  evm::Address contract;
  std::vector<evm::Word> topics;
  std::string data;
  std::string transaction;
};

// The logs of a run of blocks, oldest first.
struct LogWindow {
  std::vector<Log> logs;
  int64_t last_block = 0;
};

struct Receipt {
  std::string transaction;
  int64_t block = 0;
  // Empty if the transaction reverted.
  std::vector<Log> logs;
  // All that its sender paid, in wei, with a rollup's fee for its data.
  int64_t fee = 0;
};

struct ContractCall {
  evm::Address from;
  evm::Address to;
  std::string data;
};

// Which state a read sees. An idle local chain's latest block has a stale clock, so whatever
// depends on the time is asked of the pending one.
struct At {
  static At Number(int64_t block);
  static At Latest() { return {"latest"}; }
  static At Pending() { return {"pending"}; }
  std::string tag;
};

// A chain's JSON-RPC. Calls block, and are thread-safe. Endpoints says what is tried again.
//   Aborted      the contract reverted; the message is the node's
//   Unavailable  we could not find out
class Node {
 public:
  Node(std::vector<std::string> urls, absl::Duration timeout)
      : endpoints_(std::move(urls), timeout) {}

  // Moves on to the next URL, when this one may have stopped following the chain.
  void PreferNext() const { endpoints_.PreferNext(); }

  // FailedPrecondition: the URLs serve different chains.
  absl::StatusOr<int64_t> ChainId() const;
  absl::StatusOr<Block> GetBlock(const At& at) const;
  absl::StatusOr<int64_t> PriorityFee() const;
  // The most wei that an OP Stack chain such as Base charges, on top of gas, to publish an unsigned
  // transaction of that size on Ethereum. Zero on any other chain.
  absl::StatusOr<int64_t> DataFee(int64_t transaction_bytes) const;
  // In wei.
  absl::StatusOr<evm::Word> Balance(const evm::Address& account) const;
  absl::StatusOr<int64_t> TransactionCount(const evm::Address& account, const At& at) const;
  absl::StatusOr<std::string> Code(const evm::Address& account) const;
  // For each of fewer than 256 accounts, whether it is known to have no code.
  absl::StatusOr<std::vector<bool>> AreCodeless(std::span<const evm::Address> accounts) const;

  absl::StatusOr<std::string> Read(const ContractCall& call, const At& at) const;
  absl::StatusOr<evm::Word> ReadWord(const ContractCall& call, const At& at) const;
  // What the call returns. Nothing if it reverts, needs more than `gas`, or is refused.
  absl::StatusOr<std::optional<std::string>> Try(const ContractCall& call, int64_t gas,
                                                 const At& at) const;
  // Whether the wallet's contract takes the signature as its own, by EIP-1271. A wallet may answer
  // differently for each `asker`. The signature may be in ERC-6492's wrapping.
  absl::StatusOr<bool> WalletAccepts(const evm::Address& wallet, const evm::Word& digest,
                                     std::string_view signature,
                                     const evm::Address& asker = {}) const;
  absl::StatusOr<int64_t> EstimateGas(const ContractCall& call) const;

  // OK also if the node has it already. PermissionDenied: the provider takes none from us.
  absl::Status Broadcast(std::string_view signed_transaction) const;
  // Nothing if this node has not seen it mined.
  absl::StatusOr<std::optional<Receipt>> GetReceipt(const std::string& hash) const;
  // For a transaction that our records have in `block`. The receipt has no logs if the chain has
  // come that far without it. Unavailable if it has not.
  absl::StatusOr<Receipt> GetPastReceipt(const std::string& hash, int64_t block) const;
  // The logs that fit the topics, from `first_block` for as far as the node allows at once.
  // REQUIRES: first_block <= last_block.
  absl::StatusOr<LogWindow> ReadLogs(const evm::Address& contract, const json::Array& topics,
                                     int64_t first_block, int64_t last_block) const;
  // The first such log in all of those blocks.
  absl::StatusOr<std::optional<Log>> FindLog(const evm::Address& contract,
                                             const json::Array& topics, int64_t first_block,
                                             int64_t last_block) const;

 private:
  absl::StatusOr<json::Value> Call(std::string_view method, const json::Array& parameters) const;
  absl::StatusOr<int64_t> CallForNumber(std::string_view method,
                                        const json::Array& parameters) const;
  absl::StatusOr<std::optional<std::string>> TryCall(const json::Value& call, const At& at) const;

  static constexpr int64_t kWidestLogRange = 2000;

  const Endpoints endpoints_;
  // How many blocks' logs the node last let us ask for.
  mutable std::atomic<int64_t> log_range_ = kWidestLogRange;
};

}  // namespace tollbox::payment
