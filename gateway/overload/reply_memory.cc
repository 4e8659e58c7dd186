#include "gateway/overload/reply_memory.h"

#include <malloc.h>

#include <algorithm>

#include "operations/operation.h"

namespace tollbox::gateway {
namespace {

// The ledger's request, its bytes as they are sent, and the same two of its answer.
constexpr int64_t kReplyCopies = 4;
// A control character becomes \u0000.
constexpr int64_t kLongestEscape = 6;
constexpr int64_t kBytesPerJsonValue = 256;
constexpr int64_t kMaxToolAnswerBytes = 4 << 20;
// A few pieces, in the windows and buffers between the executor and the socket.
constexpr int64_t kTransferBytes = 1 << 20;
// A socket's buffer takes this at once.
constexpr int64_t kSmallReplyBytes = 64 << 10;

int64_t MostEscapedBytes(std::string_view bytes) {
  int64_t size = 0;
  for (const unsigned char byte : bytes) {
    // A byte that is not UTF-8 becomes U+FFFD.
    size += byte < ' ' ? kLongestEscape : byte >= 0x80 ? 3 : byte == '"' || byte == '\\' ? 2 : 1;
  }
  return size;
}

int64_t CountJsonValues(std::string_view json) {
  int64_t values = 0;
  bool quoted = false;
  for (const char *at = json.data(), *end = at + json.size(); at < end; ++at) {
    if (*at == '\\' && at + 1 < end) {
      ++at;
    } else if (*at == '"') {
      quoted = !quoted;
    } else if (!quoted && (*at == ',' || *at == '[' || *at == '{')) {
      ++values;
    }
  }
  return values;
}

// With each byte of its two streams counted `growth` times. Base64 does not double an artifact.
int64_t MostOutputBytes(const job::v1::Job& job, int64_t growth) {
  if (job.has_tool()) return kMaxToolAnswerBytes;
  const bool brings_more = !job.command().artifact_paths().empty() || job.command().has_cell();
  const int64_t artifacts = brings_more ? job.limits().artifact_bytes() : 0;
  return growth * 2 * job.limits().kept_output_bytes() + std::min<int64_t>(growth, 2) * artifacts;
}

std::stop_token NextStoreFailure(ReplyPools& pools) {
  const absl::MutexLock lock(pools.mutex);
  return pools.store_failed.get_token();
}

telemetry::Gauge& PoolGauge(telemetry::Registry& metrics, const char* pool) {
  return metrics.GetGauge("tollbox_gateway_reply_bytes", "Memory set aside for replies.",
                          {{"pool", pool}});
}

}  // namespace

ReplyPools::ReplyPools(int64_t limit, telemetry::Registry& metrics, telemetry::Counter& refusals)
    : refusals(refusals),
      resumer(1, SIZE_MAX),
      output(limit, PoolGauge(metrics, "output"), resumer, limit / 8),
      transfers(limit / 4, PoolGauge(metrics, "transfers"), resumer, limit / 32),
      // At the default, what is kept back takes the largest reply of a command.
      replies(limit, PoolGauge(metrics, "replies"), resumer, limit / 4),
      overflow(0, PoolGauge(metrics, "overflow"), resumer) {
  // Or each thread's arena would keep the largest replies that it ever held, which nothing counts.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 2 << 20);
}

Task<Answer<>> ReplyMemory::ReserveOutput(const job::v1::Caller& caller, const job::v1::Job& job,
                                          bool has_effects, absl::Duration patience) {
  const int64_t bytes = job.has_tool() && !has_effects ? 0 : MostOutputBytes(job, 1);
  if (pools_ == nullptr || bytes == 0) co_return {};
  reply_.reset();
  overflow_.reset();
  parses_output_ = job.command().runtime() != job::v1::RUNTIME_UNSPECIFIED;
  // An agent's commands take turns in the room of its task.
  if (!output_) output_ = co_await pools_->output.Reserve(OwnerFor(caller), bytes, patience);
  co_return RefuseUnless(output_);
}

Task<Answer<>> ReplyMemory::ReserveReply(const job::v1::Caller& caller,
                                         const job::v1::Outcome& outcome) {
  if (pools_ == nullptr) co_return {};
  reply_.reset();
  overflow_.reset();
  int64_t text = MostEscapedBytes(outcome.standard_output()) +
                 MostEscapedBytes(outcome.standard_error()) +
                 std::ssize(outcome.tool_output_json());
  for (const job::v1::File& artifact : outcome.artifacts()) {
    text += 2 * std::ssize(artifact.content());
  }
  const int64_t values =
      CountJsonValues(parses_output_ ? outcome.standard_output() : outcome.tool_output_json());
  const int64_t bytes = kReplyCopies * text + kBytesPerJsonValue * values;
  if (bytes <= (output_ ? output_->bytes() : kReplyCopies * kSmallReplyBytes)) co_return {};

  if (!output_) {
    output_ =
        pools_->output.TryReserve(OwnerFor(caller), static_cast<int64_t>(outcome.ByteSizeLong()));
    CO_RETURN_IF_REFUSED(RefuseUnless(output_));
  }
  reply_ = co_await pools_->replies.Reserve(OwnerFor(caller), bytes, patience_);
  if (reply_) co_return {};
  // No time limit, since load alone must not lose a result. Each holder has the ledger's deadline.
  overflow_ = co_await pools_->overflow.Reserve({}, bytes, absl::InfiniteDuration(),
                                                NextStoreFailure(*pools_));
  co_return RefuseUnless(overflow_);
}

void ReplyMemory::StoreFailed() {
  if (!overflow_) return;
  absl::ReleasableMutexLock lock(pools_->mutex);
  std::stop_source waits = std::exchange(pools_->store_failed, std::stop_source());
  lock.Release();
  waits.request_stop();
  overflow_.reset();
}

Task<Answer<>> ReplyMemory::ReserveStored(const job::v1::Caller& caller, const job::v1::Job& job) {
  return ReserveWhole(caller, kReplyCopies * MostOutputBytes(job, kLongestEscape));
}

void ReplyMemory::Found(std::string_view reply_json) {
  if (!reply_) return;
  reply_->Resize(kReplyCopies * std::ssize(reply_json) +
                 kBytesPerJsonValue * CountJsonValues(reply_json));
}

Task<Answer<>> ReplyMemory::ReserveTransfer(const job::v1::Caller& caller) {
  return ReserveInTransfers(caller, kTransferBytes);
}

Task<Answer<>> ReplyMemory::ReservePoll(const job::v1::Caller& caller) {
  return ReserveInTransfers(caller, 2 * operations::Ceilings().kept_output_bytes);
}

Task<Answer<>> ReplyMemory::ReserveInTransfers(const job::v1::Caller& caller, int64_t bytes) {
  if (pools_ == nullptr || output_) co_return {};
  output_ = co_await pools_->transfers.Reserve(OwnerFor(caller), bytes, patience_);
  co_return RefuseUnless(output_);
}

Task<Answer<>> ReplyMemory::ReserveWhole(const job::v1::Caller& caller, int64_t bytes) {
  if (pools_ == nullptr || bytes <= (output_ ? output_->bytes() : 0)) co_return {};
  reply_.reset();
  reply_ = co_await pools_->replies.Reserve(OwnerFor(caller), bytes, patience_);
  co_return RefuseUnless(reply_);
}

Answer<> ReplyMemory::Keep(size_t bytes) {
  const auto size = static_cast<int64_t>(bytes);
  if (pools_ == nullptr || size <= kSmallReplyBytes) return {};
  overflow_.reset();
  if (!reply_ && output_ && size <= output_->bytes()) {
    output_->Resize(size);
    return {};
  }
  if (!reply_) reply_ = pools_->replies.TryReserve(owner_, size);
  if (reply_) reply_->Resize(size);
  output_.reset();
  return RefuseUnless(reply_);
}

Answer<> ReplyMemory::LeaveOverflow(size_t bytes) {
  if (!overflow_) return {};
  overflow_.reset();
  // `output_` stays, for the output that is still unread.
  const auto size = static_cast<int64_t>(bytes);
  if (size <= kSmallReplyBytes) return {};
  reply_ = pools_->replies.TryReserve(owner_, size);
  return RefuseUnless(reply_);
}

void ReplyMemory::Release() {
  output_.reset();
  reply_.reset();
  overflow_.reset();
}

const MemoryPool::Owner& ReplyMemory::OwnerFor(const job::v1::Caller& caller) {
  // An account may have many keys.
  owner_.caller = !caller.account_id().empty() ? caller.account_id()
                  : !caller.key_id().empty()   ? caller.key_id()
                  : !caller.payer().empty()    ? caller.payer()
                                               : owner_.address;
  owner_.trusted = !caller.key_id().empty() && caller.account_id().empty();
  return owner_;
}

Answer<> ReplyMemory::RefuseUnless(const Reservation& reserved) const {
  if (reserved) return {};
  pools_->refusals.Increment();
  return Refuse(ProblemKind::kUnavailable, "overloaded",
                "There is no room for this reply now. Read your open replies to their end, and "
                "send the same request again: it cannot be charged twice.");
}

ReplyMemory& ReplyMemoryOf(const Origin& origin) {
  static ReplyMemory& uncounted = *new ReplyMemory;
  return origin.reply_memory ? *origin.reply_memory : uncounted;
}

size_t ParsedSize(std::string_view json) {
  constexpr size_t kCopies = 8;
  return kCopies * json.size() + kBytesPerJsonValue * CountJsonValues(json);
}

}  // namespace tollbox::gateway
