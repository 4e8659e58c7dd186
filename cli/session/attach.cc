#include "cli/session/attach.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/synchronization/mutex.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <thread>
#include <utility>

#include "cli/session/terminal.h"
#include "common/files/unique_fd.h"

namespace tollbox::cli {
namespace {

// Input is read no further ahead than this, which is well within what one request may carry.
constexpr size_t kMaxUnsentBytes = 256 << 10;

json::Value SignalBody(int signal) {
  return json::Object{{"signal", absl::StrCat("SIG", sigabbrev_np(signal))}};
}

// One thread follows the output and one sends, so the thread that reads keys and signals never
// waits for the network, and the user can always leave.
class CommandRelay {
 public:
  CommandRelay(SessionClient& client, const Attachment& attachment, std::string command_id)
      : client_(client),
        attachment_(attachment),
        command_id_(std::move(command_id)),
        has_terminal_(attachment.input == Attachment::Input::kTerminal),
        reading_(attachment.input != Attachment::Input::kNone) {
    // The window may have changed since the command was bought.
    unsent_.resize = has_terminal_;
  }

  absl::StatusOr<json::Value> Run() {
    if (!wake_.valid()) return absl::ErrnoToStatus(errno, "cannot make an eventfd");
    // Declared first, so that the terminal and the signals are restored before they are waited for.
    std::jthread follower, sender;
    std::vector<int> wanted = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGWINCH};
    if (!has_terminal_) wanted = SignalCatcher::Interruptions();
    wanted.push_back(SIGPIPE);
    SignalCatcher signals(wanted);
    std::optional<RawTerminal> terminal;
    if (has_terminal_) terminal.emplace(client_.console());
    follower = std::jthread(
        [this] { Finish(FollowCommand(client_, command_id_, attachment_.output, stop_)); });
    sender = std::jthread([this] { SendUntilFinished(); });

    while (!stop_.HasBeenNotified()) WaitForEvent(signals);
    absl::StatusOr<json::Value> outcome = FinalOutcome();
    if (!outcome.ok() || (*outcome)["running"].IsNull()) Abandon();
    return outcome;
  }

 private:
  // What has gathered while the last request was in flight.
  struct Unsent {
    bool empty() const { return bytes.empty() && !close && !resize && signal == 0; }

    std::string bytes;
    bool close = false;
    bool resize = false;
    int signal = 0;
  };

  void WaitForEvent(SignalCatcher& signals) {
    std::array<pollfd, 3> sources = {{{.fd = wake_.get(), .events = POLLIN},
                                      {.fd = signals.fd(), .events = POLLIN},
                                      {.fd = WantsInput() ? STDIN_FILENO : -1, .events = POLLIN}}};
    if (poll(sources.data(), sources.size(), -1) <= 0) return;
    if (eventfd_t count = 0; sources[0].revents != 0) eventfd_read(wake_.get(), &count);
    while (const std::optional<int> signal = signals.Take()) HandleSignal(*signal);
    if (sources[2].revents != 0) ReadInput();
  }

  bool WantsInput() {
    const absl::MutexLock lock(mutex_);
    return reading_ && takes_input_ && unsent_.bytes.size() < kMaxUnsentBytes;
  }

  void HandleSignal(int signal) {
    if (signal == SIGWINCH) {
      const absl::MutexLock lock(mutex_);
      unsent_.resize = true;
    } else if (has_terminal_ || signal == SIGPIPE || std::exchange(interrupted_, true)) {
      Leave(signal);
    } else {
      const absl::MutexLock lock(mutex_);
      unsent_.signal = signal;
    }
  }

  void ReadInput() {
    std::array<char, 1 << 16> block;
    const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) return;
    if (count <= 0 && has_terminal_) return Leave(SIGHUP);
    if (count < 0) return Finish(absl::ErrnoToStatus(errno, "cannot read standard input"));
    std::optional<std::string> bytes(std::in_place, block.data(), count);
    if (has_terminal_) bytes = escape_.Filter(*bytes);
    if (!bytes) return Leave(SIGHUP);
    attachment_.on_input();
    reading_ = count > 0;
    const absl::MutexLock lock(mutex_);
    unsent_.bytes += *bytes;
    unsent_.close = !reading_;
  }

  void SendUntilFinished() {
    while (const std::optional<Unsent> next = TakeUnsent()) {
      // Neither is worth an error: the command may have just ended.
      if (next->signal != 0) Post("signal", SignalBody(next->signal)).IgnoreError();
      if (next->resize) Post("resize", TerminalSize()).IgnoreError();
      if (next->bytes.empty() && !next->close) continue;
      if (absl::Status sent = SendInput(*next); !sent.ok()) Finish(std::move(sent));
    }
  }

  std::optional<Unsent> TakeUnsent() {
    const absl::MutexLock lock(mutex_, absl::Condition(this, &CommandRelay::HasWork));
    if (outcome_) return std::nullopt;
    // The reader may be waiting for room.
    eventfd_write(wake_.get(), 1);
    return std::exchange(unsent_, {});
  }

  bool HasWork() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return outcome_ || !unsent_.empty(); }

  absl::Status SendInput(const Unsent& input) {
    json::Value body;
    if (!input.bytes.empty()) body.Set("base64", absl::Base64Escape(input.bytes));
    if (input.close) body.Set("close", true);
    const absl::StatusOr<Reply> reply = Post("input", body);
    if (reply.ok() && reply->status == 429) {
      // It was not taken, so it goes back to the front, where a signal can still pass it.
      stop_.WaitForNotificationWithTimeout(absl::Milliseconds(100));
      const absl::MutexLock lock(mutex_);
      unsent_.bytes.insert(0, input.bytes);
      unsent_.close |= input.close;
      return absl::OkStatus();
    }
    if (reply.ok() && reply->status == 400) {
      // It has ended, or has closed its input.
      const absl::MutexLock lock(mutex_);
      takes_input_ = has_terminal_;
      return absl::OkStatus();
    }
    if (reply.ok() && reply->status < 500) {
      noted_loss_ = false;
      return reply->ok() ? absl::OkStatus() : client_.Refusal(*reply);
    }
    // It may have arrived, so it is not sent again. A person can see what is missing; a pipe
    // cannot.
    if (!has_terminal_) return reply.ok() ? client_.Refusal(*reply) : reply.status();
    if (!stop_.HasBeenNotified() && !std::exchange(noted_loss_, true)) {
      client_.console().Note("Some keys may not have arrived. To leave, press Enter and type ~.");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Reply> Post(std::string_view action, const json::Value& body) {
    Request request =
        client_.To("POST", absl::StrCat("/commands/", command_id_, "/", action), body);
    request.cancelled = [this] { return stop_.HasBeenNotified(); };
    return client_.SendOnce(request);
  }

  void Leave(int signal) { Finish(json::Value(json::Object{{"exitCode", 128 + signal}})); }

  // The first outcome stands.
  void Finish(absl::StatusOr<json::Value> outcome) {
    const absl::MutexLock lock(mutex_);
    if (outcome_) return;
    outcome_ = std::move(outcome);
    stop_.Notify();
    eventfd_write(wake_.get(), 1);
  }

  absl::StatusOr<json::Value> FinalOutcome() {
    const absl::MutexLock lock(mutex_);
    return *outcome_;
  }

  // Ends a command that nobody will see again. A hang-up spares what was started with `nohup`.
  void Abandon() {
    if (has_terminal_) client_.console().Relay(kResetTerminalModes, "");
    const std::string path = "/commands/" + command_id_;
    Request request = has_terminal_ ? client_.To("POST", path + "/signal", SignalBody(SIGHUP))
                                    : client_.To("DELETE", path);
    request.cancelled = [deadline = absl::Now() + absl::Seconds(5)] {
      return absl::Now() > deadline;
    };
    client_.SendOnce(request).IgnoreError();
  }

  SessionClient& client_;
  const Attachment& attachment_;
  const std::string command_id_;
  const bool has_terminal_;
  const UniqueFd wake_{eventfd(0, EFD_CLOEXEC)};
  absl::Notification stop_;

  // Only the reading thread uses these.
  bool reading_;
  bool interrupted_ = false;
  EscapeFilter escape_;
  // Only the sending thread uses this.
  bool noted_loss_ = false;

  absl::Mutex mutex_;
  Unsent unsent_ ABSL_GUARDED_BY(mutex_);
  bool takes_input_ ABSL_GUARDED_BY(mutex_) = true;
  std::optional<absl::StatusOr<json::Value>> outcome_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<json::Value> Attach(SessionClient& client, const Attachment& attachment) {
  std::string command_id(attachment.started["commandId"].Text());
  if (!IsPlainName(command_id)) {
    return absl::DataLossError("the reply has no commandId; is that URL a Tollbox gateway?");
  }
  return CommandRelay(client, attachment, std::move(command_id)).Run();
}

}  // namespace tollbox::cli
