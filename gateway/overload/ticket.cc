#include <absl/strings/str_cat.h>

#include "gateway/overload/admission.h"
#include "gateway/request/credentials.h"
#include "libs/crypto/crypto.h"

namespace tollbox::gateway {
namespace {

constexpr int kShares = 4;
constexpr absl::Duration kRememberedFor = absl::Minutes(10);
constexpr size_t kBytesPerFreeJob = 16 << 10;

std::string KeyDigest(const Headers& headers) {
  const std::optional<std::string_view> key = FindApiKey(headers);
  return key ? crypto::Sha256({*key}) : "";
}

}  // namespace

Ticket::Ticket(AdmissionController& admission, const Origin& origin)
    : admission_(admission),
      address_(origin.address),
      client_(ClientNetworkOf(origin.address)),
      key_digest_(KeyDigest(origin.headers)),
      is_probe_(origin.path == "/healthz" || origin.path == "/readyz") {}

Ticket::~Ticket() {
  const absl::MutexLock lock(admission_.mutex_);
  AddLoad({-load_.calls, -load_.bytes});
}

bool Ticket::trusted() const {
  const absl::MutexLock lock(admission_.mutex_);
  return trusted_;
}

bool Ticket::rationed() const {
  const absl::MutexLock lock(admission_.mutex_);
  return rationed_;
}

bool Ticket::MayLog() const {
  const absl::MutexLock lock(admission_.mutex_);
  return trusted_ || refunded_ || took_log_line_;
}

Answer<> Ticket::Admit(std::string_view path, size_t body_bytes) {
  const absl::Time now = admission_.clock_();
  const absl::MutexLock lock(admission_.mutex_);
  trusted_ = admission_.known_keys_.Has(key_digest_, now);
  // It costs nothing to answer, and a refusal could get the process killed.
  counted_ = !trusted_ && path != "/healthz";
  const absl::Duration wait = admission_.requests_.Wait(client_, now);
  if (counted_ && wait > absl::ZeroDuration()) {
    return admission_.Shed(
        ShedReason::kFreeRequests, ProblemKind::kRateLimited,
        absl::StrCat("Your address may send ", admission_.limits_.free_requests_per_minute,
                     " requests a minute that pay for nothing. Slow down."),
        wait);
  }
  Answer<> room = CheckRoom({.calls = 1, .bytes = static_cast<int64_t>(body_bytes)});
  if (!room) return room;

  if (counted_) admission_.requests_.Spend(client_, 1, now);
  took_log_line_ = !trusted_ && admission_.log_lines_.Wait("", now) == absl::ZeroDuration();
  if (took_log_line_) admission_.log_lines_.Spend("", 1, now);
  return {};
}

Answer<> Ticket::Take(Load more) {
  const absl::MutexLock lock(admission_.mutex_);
  Answer<> room = CheckRoom(more);
  if (room) AddLoad(more);
  return room;
}

Answer<> Ticket::CheckRoom(Load more) const {
  // A busy gateway is not a broken one.
  if (is_probe_) return {};
  const auto check = [&, held = load_.bytes](Load all, int shares,
                                             std::string_view detail) -> Answer<> {
    const OverloadLimits& limits = admission_.limits_;
    if (more.calls > 0 && all.calls >= limits.max_calls / shares) {
      return admission_.Shed(ShedReason::kCalls, ProblemKind::kUnavailable, detail);
    }
    if (FitsWithin(limits.max_memory_bytes / shares, all.bytes - held, held + more.bytes))
      return {};
    return admission_.Shed(ShedReason::kMemory, ProblemKind::kUnavailable, detail);
  };
  if (const auto own = admission_.load_of_.find(client_);
      own != admission_.load_of_.end() && !trusted_) {
    Answer<> share = check(own->second, kShares,
                           "Your address has too much under way. Let some of it finish, and send "
                           "this request again.");
    if (!share) return share;
  }
  return check(admission_.load_, 1, "The gateway is full. Send this request again shortly.");
}

void Ticket::AddLoad(Load more) {
  Load& client = admission_.load_of_[client_];
  for (Load* load : {&load_, &client, &admission_.load_}) {
    load->calls += more.calls;
    load->bytes += more.bytes;
  }
  if (client.calls == 0 && client.bytes == 0) admission_.load_of_.erase(client_);
  admission_.calls_gauge_.Set(static_cast<double>(admission_.load_.calls));
  admission_.bytes_gauge_.Set(static_cast<double>(admission_.load_.bytes));
}

void Ticket::RefundFreeRequest() {
  if (std::exchange(refunded_, true)) return;
  if (counted_) admission_.requests_.Spend(client_, -1, admission_.clock_());
  if (took_log_line_) admission_.log_lines_.Spend("", -1, admission_.clock_());
}

void Ticket::NoteCaller(const job::v1::Caller& caller) {
  if (key_digest_.empty()) return;
  const absl::Time now = admission_.clock_();
  const absl::MutexLock lock(admission_.mutex_);
  // Anyone can buy a key to an account.
  trusted_ = !caller.key_id().empty() && caller.account_id().empty();
  if (trusted_ || admission_.known_keys_.Has(key_digest_, now)) {
    admission_.known_keys_.Set(key_digest_, trusted_ ? now + kRememberedFor : now, now);
  }
  if (trusted_) RefundFreeRequest();
}

void Ticket::NotePaid() {
  const absl::Time now = admission_.clock_();
  const absl::MutexLock lock(admission_.mutex_);
  admission_.paid_lately_.Set(client_, now + kRememberedFor, now);
  admission_.failures_.Spend(client_, -1, now);
  RefundFreeRequest();
}

// Those who failed lately draw on another allowance than newcomers, so that a few busy addresses
// cannot shut the shop. Nobody can shut it to those who paid lately.
Answer<> Ticket::MayTryPayment() {
  const absl::Time now = admission_.clock_();
  const absl::MutexLock lock(admission_.mutex_);
  if (trusted_) return {};
  if (const auto wait = admission_.failures_.Wait(client_, now); wait > absl::ZeroDuration()) {
    return admission_.Shed(
        ShedReason::kFailedPayments, ProblemKind::kRateLimited,
        "Too many payments from your address failed, were refused or only brought "
        "a replay. Put right what the earlier replies named, and try again later.",
        wait);
  }
  const absl::Duration wait = admission_.all_failures_.Wait(
      admission_.failed_lately_.Has(client_, now) ? "again" : "", now);
  if (wait == absl::ZeroDuration() || admission_.paid_lately_.Has(client_, now)) return {};
  rationed_ = true;
  return admission_.Shed(ShedReason::kFailedPayments, ProblemKind::kUnavailable,
                         "Too many payments are failing just now. Try again shortly.", wait);
}

void Ticket::NoteFailedPayment() {
  const absl::Time now = admission_.clock_();
  const absl::MutexLock lock(admission_.mutex_);
  if (trusted_) return;
  admission_.failures_.Spend(client_, 1, now);
  if (!admission_.paid_lately_.Has(client_, now)) {
    admission_.all_failures_.Spend(admission_.failed_lately_.Has(client_, now) ? "again" : "", 1,
                                   now);
  }
  admission_.failed_lately_.Set(client_, now + kRememberedFor, now);
}

void Ticket::NoteReplay(const Headers& headers) {
  std::string digest;
  for (const auto& [name, value] : headers) digest = crypto::Sha256({digest, name, ":", value});
  const absl::Time now = admission_.clock_();
  {
    const absl::MutexLock lock(admission_.mutex_);
    if (admission_.replayed_lately_.Has(digest, now)) return;
    admission_.replayed_lately_.Set(digest, now + kRememberedFor, now);
  }
  NoteFailedPayment();
}

Answer<> Ticket::MayRunFreeJob() {
  const absl::MutexLock lock(admission_.mutex_);
  return CheckFreeJobs();
}

Answer<> Ticket::TakeFreeJob(size_t request_bytes) {
  const absl::MutexLock lock(admission_.mutex_);
  Answer<> allowed = CheckFreeJobs();
  if (allowed) SpendFreeJobs(1 + request_bytes / kBytesPerFreeJob);
  return allowed;
}

void Ticket::NoteFreeResult(size_t bytes) {
  const absl::MutexLock lock(admission_.mutex_);
  SpendFreeJobs(bytes / kBytesPerFreeJob);
}

Answer<> Ticket::CheckFreeJobs() {
  const absl::Time now = admission_.clock_();
  if (trusted_) return {};
  if (const auto wait = admission_.free_jobs_.Wait(client_, now); wait > absl::ZeroDuration()) {
    return admission_.Shed(
        ShedReason::kFreeJobs, ProblemKind::kRateLimited,
        absl::StrCat("Your address may run ", admission_.limits_.free_jobs_per_hour,
                     " free jobs an hour, where each 16 KiB counts as one more. "
                     "Try again later."),
        wait);
  }
  const absl::Duration wait = admission_.all_free_jobs_.Wait("", now);
  if (wait == absl::ZeroDuration()) return {};
  rationed_ = true;
  return admission_.Shed(ShedReason::kFreeJobs, ProblemKind::kUnavailable,
                         "All the free jobs for now are taken. Paid ones still run.", wait);
}

void Ticket::SpendFreeJobs(size_t units) {
  if (trusted_) return;
  admission_.free_jobs_.Spend(client_, static_cast<int64_t>(units), admission_.clock_());
  admission_.all_free_jobs_.Spend("", static_cast<int64_t>(units), admission_.clock_());
}

}  // namespace tollbox::gateway
