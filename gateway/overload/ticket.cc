#include <absl/strings/str_cat.h>

#include "gateway/overload/doorman.h"
#include "gateway/request/credentials.h"
#include "libs/crypto/crypto.h"

namespace tollbox::gateway {
namespace {

constexpr absl::Duration kMemory = absl::Minutes(10);
constexpr size_t kBytesPerFreeJob = 16 << 10;

std::string KeyDigest(const Headers& headers) {
  const std::optional<std::string_view> key = FindApiKey(headers);
  return key ? crypto::Sha256({*key}) : "";
}

}  // namespace

Ticket::Ticket(Doorman& doorman, const Origin& origin)
    : doorman_(doorman),
      address_(origin.address),
      client_(HouseholdOf(origin.address)),
      key_digest_(KeyDigest(origin.headers)),
      is_probe_(origin.path == "/healthz" || origin.path == "/readyz") {}

Ticket::~Ticket() {
  const std::scoped_lock lock(doorman_.mutex_);
  doorman_.AddLoad(*this, {-load_.calls, -load_.bytes});
}

bool Ticket::trusted() const {
  const std::scoped_lock lock(doorman_.mutex_);
  return trusted_;
}

bool Ticket::rationed() const {
  const std::scoped_lock lock(doorman_.mutex_);
  return rationed_;
}

bool Ticket::MayLog() const {
  const std::scoped_lock lock(doorman_.mutex_);
  return trusted_ || excused_ || took_log_line_;
}

Answer<> Ticket::Receive(size_t bytes) {
  const Doorman::Load more{.bytes = static_cast<int64_t>(bytes)};
  const std::scoped_lock lock(doorman_.mutex_);
  return doorman_.CheckRoom(*this, more).transform([&] { doorman_.AddLoad(*this, more); });
}

Answer<> Ticket::Begin(size_t parsed_bytes) {
  const Doorman::Load more{.calls = 1, .bytes = static_cast<int64_t>(parsed_bytes)};
  const std::scoped_lock lock(doorman_.mutex_);
  return doorman_.CheckRoom(*this, more).transform([&] { doorman_.AddLoad(*this, more); });
}

void Ticket::Excuse() {
  if (std::exchange(excused_, true)) return;
  if (counted_) doorman_.requests_.Spend(client_, -1, doorman_.clock_());
  if (took_log_line_) doorman_.log_lines_.Spend("", -1, doorman_.clock_());
}

void Ticket::NoteCaller(const job::v1::Caller& caller) {
  if (key_digest_.empty()) return;
  const absl::Time now = doorman_.clock_();
  const std::scoped_lock lock(doorman_.mutex_);
  // Anyone can buy a key to an account.
  trusted_ = !caller.key_id().empty() && caller.account_id().empty();
  if (trusted_ || doorman_.known_keys_.Has(key_digest_, now)) {
    doorman_.known_keys_.Set(key_digest_, trusted_ ? now + kMemory : now, now);
  }
  if (trusted_) Excuse();
}

void Ticket::NotePaid() {
  const absl::Time now = doorman_.clock_();
  const std::scoped_lock lock(doorman_.mutex_);
  doorman_.paid_lately_.Set(client_, now + kMemory, now);
  doorman_.failures_.Spend(client_, -1, now);
  Excuse();
}

// Those who failed lately draw on another allowance than newcomers, so that a few busy addresses
// cannot shut the shop. Nobody can shut it to those who paid lately.
Answer<> Ticket::MayTryPayment() {
  const absl::Time now = doorman_.clock_();
  const std::scoped_lock lock(doorman_.mutex_);
  if (trusted_) return {};
  if (const auto wait = doorman_.failures_.Wait(client_, now); wait > absl::ZeroDuration()) {
    return doorman_.Turn(Shed::kFailedPayments, 429,
                         "Too many payments from your address failed, were refused or only brought "
                         "a replay. Put right what the earlier replies named, and try again later.",
                         wait);
  }
  const absl::Duration wait =
      doorman_.all_failures_.Wait(doorman_.failed_lately_.Has(client_, now) ? "again" : "", now);
  if (wait == absl::ZeroDuration() || doorman_.paid_lately_.Has(client_, now)) return {};
  rationed_ = true;
  return doorman_.Turn(Shed::kFailedPayments, 503,
                       "Too many payments are failing just now. Try again shortly.", wait);
}

void Ticket::NoteFailedPayment() {
  const absl::Time now = doorman_.clock_();
  const std::scoped_lock lock(doorman_.mutex_);
  if (trusted_) return;
  doorman_.failures_.Spend(client_, 1, now);
  if (!doorman_.paid_lately_.Has(client_, now)) {
    doorman_.all_failures_.Spend(doorman_.failed_lately_.Has(client_, now) ? "again" : "", 1, now);
  }
  doorman_.failed_lately_.Set(client_, now + kMemory, now);
}

void Ticket::NoteReplay(const Headers& headers) {
  std::string digest;
  for (const auto& [name, value] : headers) digest = crypto::Sha256({digest, name, ":", value});
  const absl::Time now = doorman_.clock_();
  {
    const std::scoped_lock lock(doorman_.mutex_);
    if (doorman_.replayed_lately_.Has(digest, now)) return;
    doorman_.replayed_lately_.Set(digest, now + kMemory, now);
  }
  NoteFailedPayment();
}

Answer<> Ticket::MayRunFreeJob() {
  const std::scoped_lock lock(doorman_.mutex_);
  return CheckFreeJobs();
}

Answer<> Ticket::TakeFreeJob(size_t request_bytes) {
  const std::scoped_lock lock(doorman_.mutex_);
  return CheckFreeJobs().transform([&] { SpendFreeJobs(1 + request_bytes / kBytesPerFreeJob); });
}

void Ticket::NoteFreeResult(size_t bytes) {
  const std::scoped_lock lock(doorman_.mutex_);
  SpendFreeJobs(bytes / kBytesPerFreeJob);
}

Answer<> Ticket::CheckFreeJobs() {
  const absl::Time now = doorman_.clock_();
  if (trusted_) return {};
  if (const auto wait = doorman_.free_jobs_.Wait(client_, now); wait > absl::ZeroDuration()) {
    return doorman_.Turn(Shed::kFreeJobs, 429,
                         absl::StrCat("Your address may run ", doorman_.limits_.free_jobs_per_hour,
                                      " free jobs an hour, where each 16 KiB counts as one more. "
                                      "Try again later."),
                         wait);
  }
  const absl::Duration wait = doorman_.all_free_jobs_.Wait("", now);
  if (wait == absl::ZeroDuration()) return {};
  rationed_ = true;
  return doorman_.Turn(Shed::kFreeJobs, 503,
                       "All the free jobs for now are taken. Paid ones still run.", wait);
}

void Ticket::SpendFreeJobs(size_t units) {
  if (trusted_) return;
  doorman_.free_jobs_.Spend(client_, static_cast<int64_t>(units), doorman_.clock_());
  doorman_.all_free_jobs_.Spend("", static_cast<int64_t>(units), doorman_.clock_());
}

}  // namespace tollbox::gateway
