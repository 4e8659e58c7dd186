#include "gateway/overload/admission.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/telemetry/log.h"
#include "gateway/request/credentials.h"
#include "libs/crypto/crypto.h"

namespace tollbox::gateway {
namespace {

constexpr int64_t kMaxArrivingBytes = 64 << 20;

constexpr int kShares = 4;
constexpr absl::Duration kRememberedFor = absl::Minutes(10);
constexpr size_t kBytesPerFreeJob = 16 << 10;

// Inside a sandbox, E2B's SDKs send a token that stands for their key.
std::string KeyDigest(const Headers& headers) {
  const std::string_view key = FindApiKey(headers).value_or(FindHeader(headers, "x-access-token"));
  return key.empty() ? "" : crypto::Sha256({key});
}

}  // namespace

absl::Time ExpiryTable::Of(const std::string& name, absl::Time now) const {
  const auto found = deadlines_.find(name);
  return found == deadlines_.end() ? now : std::max(found->second, now);
}

bool ExpiryTable::HasRoomFor(const std::string& name, absl::Time now) {
  if (deadlines_.size() >= capacity_ && now >= next_sweep_) {
    std::erase_if(deadlines_, [&](const auto& entry) { return entry.second <= now; });
    next_sweep_ = now + absl::Seconds(1);
  }
  return deadlines_.size() < capacity_ || deadlines_.contains(name);
}

void ExpiryTable::Set(const std::string& name, absl::Time deadline, absl::Time now) {
  if (HasRoomFor(name, now)) deadlines_[name] = deadline;
}

absl::Duration RateLimiter::Wait(const std::string& name, absl::Time now) {
  const absl::Time repaid =
      repaid_.HasRoomFor(name, now) ? repaid_.Of(name, now) : std::max(others_repaid_, now);
  return std::max(absl::ZeroDuration(), repaid + per_unit_ - period_ - now);
}

void RateLimiter::Spend(const std::string& name, int64_t units, absl::Time now) {
  if (repaid_.HasRoomFor(name, now)) {
    repaid_.Set(name, repaid_.Of(name, now) + units * per_unit_, now);
  } else {
    others_repaid_ = std::max(others_repaid_, now) + units * per_unit_;
  }
}

AdmissionController::AdmissionController(OverloadLimits limits, telemetry::Registry& metrics,
                                         Clock clock)
    : limits_(std::move(limits)),
      clock_(std::move(clock)),
      shed_(metrics, "tollbox_gateway_shed_total", "Requests and connections turned away.",
            "reason",
            {"calls", "memory", "connections", "client_connections", "free_requests", "free_jobs",
             "failed_payments"}),
      calls_gauge_(metrics.GetGauge("tollbox_gateway_calls_in_flight", "Requests being answered.")),
      bytes_gauge_(
          metrics.GetGauge("tollbox_gateway_bytes_in_flight", "Memory set aside for requests.")),
      reply_pools_(limits_.max_memory_bytes, metrics, shed_[ShedReason::kMemory]),
      arriving_(kMaxArrivingBytes,
                metrics.GetGauge("tollbox_gateway_grpc_arriving_bytes",
                                 "Memory set aside for gRPC requests that are not whole yet."),
                reply_pools_.resumer),
      requests_(limits_.free_requests_per_minute, absl::Minutes(1)),
      log_lines_(6000, absl::Hours(1)),
      free_jobs_(limits_.free_jobs_per_hour, absl::Hours(1)),
      all_free_jobs_(5 * limits_.free_jobs_per_hour, absl::Hours(1)),
      failures_(limits_.failed_payments_per_minute, absl::Minutes(1)),
      all_failures_(5 * limits_.failed_payments_per_minute, absl::Minutes(1)) {}

Answer<> AdmissionController::Admit(Origin& origin, size_t body_bytes) {
  if (limits_.trusted_proxies.empty() && !FindHeader(origin.headers, "x-forwarded-for").empty()) {
    std::call_once(warned_of_proxy_, [&] {
      log::Warning(
          "a request came with X-Forwarded-For; if this is your proxy, list it in "
          "gateway.trusted_proxies, or all its clients count as one",
          {{"address", origin.address}});
    });
  }
  origin.address = FindClient(origin.address, origin.headers, limits_.trusted_proxies);
  if (draining_ && origin.path == "/readyz") {
    return Refuse(ProblemKind::kUnavailable, "unavailable",
                  "This gateway is stopping. Use another.");
  }
  const auto ticket = std::make_shared<Ticket>(*this, origin);
  return ticket->Admit(origin.path, body_bytes).transform([&] {
    origin.ticket = ticket;
    origin.reply_memory = std::make_shared<ReplyMemory>(reply_pools_, ticket->client_);
  });
}

std::unexpected<Problem> AdmissionController::Shed(ShedReason reason, ProblemKind kind,
                                                   std::string_view detail,
                                                   absl::Duration wait) const {
  Count(reason);
  return std::unexpected(MakeProblem(
      kind, kind == ProblemKind::kRateLimited ? "rate_limited" : "overloaded", detail, wait));
}

OverloadLimits OverloadLimits::Read(const config::Section& gateway) {
  OverloadLimits limits;
  for (const std::string& text : gateway.List("trusted_proxies")) {
    if (const std::optional<AddressRange> network = AddressRange::Parse(text)) {
      limits.trusted_proxies.push_back(*network);
    } else {
      gateway.Reject("trusted_proxies", "must be addresses or ranges, such as 10.0.0.0/8");
    }
  }
  const config::Section section = gateway.Child("overload");
  const auto read = [&](std::string_view key, int64_t& value, int64_t least) {
    value = section.Integer(key, value, {.min = least, .max = 1'000'000'000});
  };
  int64_t memory_mib = limits.max_memory_bytes >> 20;
  read("max_memory_mib", memory_mib, 16);
  limits.max_memory_bytes = memory_mib << 20;
  read("max_calls", limits.max_calls, 4);
  read("max_connections", limits.max_connections, 4);
  read("free_requests_per_minute", limits.free_requests_per_minute, 1);
  read("failed_payments_per_minute", limits.failed_payments_per_minute, 1);
  read("free_jobs_per_hour", limits.free_jobs_per_hour, 1);
  limits.client_timeout = section.Duration("client_timeout", limits.client_timeout);
  return limits;
}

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

void Ticket::NoteSessionTraffic() {
  const absl::MutexLock lock(admission_.mutex_);
  // Its log line stays rationed, since nothing is paid for each such request.
  if (std::exchange(counted_, false) && !refunded_) {
    admission_.requests_.Spend(client_, -1, admission_.clock_());
  }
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
