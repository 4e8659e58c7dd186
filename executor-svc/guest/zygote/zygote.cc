// tollbox-zygote.so: turns an interpreter that has loaded its modules into a source of sandboxes.
//
//   keeper           PID 1 here. It only reaps, so that sandboxes outlive the zygote.
//     zygote         Forks for each request. It never reads from a sandbox's socket.
//     init           One for each sandbox, and PID 1 there.
//       interpreter  Returns from TollboxZygote, and runs one job.
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <span>

#include "executor-svc/guest/init/control.h"
#include "executor-svc/guest/init/init.h"
#include "executor-svc/guest/packet.h"
#include "executor-svc/guest/zygote/confine.h"
#include "executor-svc/guest/zygote/contract.h"

namespace tollbox::executor::guest {
namespace {

struct Setup {
  std::string filter;
  Preloaded program;
};

std::jmp_buf interpreter;

[[noreturn]] void Die(const char* step) {
  perror(step);
  _exit(1);
}

// Does what exec would have done, and leaves the init's frames behind as exec would.
[[noreturn]] void ResumeInterpreter() {
  if (!CloseFrom(STDERR_FILENO + 1)) _exit(126);
  prctl(PR_SET_NAME, "python3");
  std::longjmp(interpreter, 1);
}

std::optional<Setup> ReadSetup() {
  const UniqueFd file(kSetupDescriptor);
  struct stat info{};
  if (fstat(file.get(), &info) != 0) return std::nullopt;
  std::string bytes(info.st_size, '\0');
  if (pread(file.get(), bytes.data(), bytes.size(), 0) != info.st_size) return std::nullopt;
  const auto fields = Unpack(bytes);
  if (!fields || fields->size() != 2) return std::nullopt;
  std::optional<Start> start = Start::Decode((*fields)[1]);
  if (!start) return std::nullopt;
  return Setup{(*fields)[0], {*std::move(start), ResumeInterpreter}};
}

[[noreturn]] void Fail(int control, const char* step) {
  const std::string report =
      Encode({Type::kFailed, 0, std::string("cannot ") + step + ": " + strerror(errno)});
  [[maybe_unused]] const ssize_t written = write(control, report.data(), report.size());
  _exit(1);
}

// Leaves open only what any init starts with. Both may be anywhere, and `proxy_socket` is -1 for
// none.
bool KeepOnly(int control, int proxy_socket) {
  constexpr int kSpare = kProxyDescriptor + 1;
  const int spare_proxy = proxy_socket >= 0 ? fcntl(proxy_socket, F_DUPFD, kSpare) : -1;
  if (dup2(control, kControlDescriptor) < 0) return false;
  // The zygote's standard error is a file that all its children would share.
  if (dup2(STDOUT_FILENO, STDERR_FILENO) < 0) return false;
  if (proxy_socket < 0) return CloseFrom(kControlDescriptor + 1);
  return dup2(spare_proxy, kProxyDescriptor) >= 0 && CloseFrom(kSpare) &&
         syscall(SYS_close_range, kControlDescriptor + 1, kProxyDescriptor - 1, 0) == 0;
}

[[noreturn]] void BecomeInit(const Setup& setup, const Packet& request) {
  const std::vector<std::string> fields =
      Unpack(request.bytes).value_or(std::vector<std::string>());
  const bool network = std::ranges::contains(fields, kNetworkFlag);
  const size_t sockets = network ? 2 : 1;
  if (fields.empty() || request.descriptors.size() < sockets) _exit(1);
  const int control = request.descriptors[0].get();
  const int self = static_cast<int>(syscall(SYS_pidfd_open, getpid(), 0));
  if (!SendPacket(control, "+", {&self, 1})) _exit(1);

  const std::span cgroups = std::span(request.descriptors).subspan(sockets);
  if (const char* step = Confine(cgroups, fields[0], setup.filter)) Fail(control, step);
  if (!KeepOnly(control, network ? request.descriptors[1].get() : -1)) _exit(1);
  prctl(PR_SET_NAME, "init");
  _exit(RunInit({fields.begin() + 1, fields.end()}, &setup.program));
}

[[noreturn]] void ForkOnRequest(const Setup& setup) {
  close(kControlDescriptor);
  prctl(PR_SET_NAME, "zygote");
  while (const std::optional<Packet> request = ReceivePacket(kProxyDescriptor, kMaxRequestBytes)) {
    const long child =
        syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) BecomeInit(setup, *request);
    if (child < 0 && !request->descriptors.empty()) {
      Fail(request->descriptors[0].get(), "make a user namespace");
    }
  }
  _exit(0);
}

[[noreturn]] void Serve() {
  // Anywhere else, nothing would end the sandboxes when the executor dies.
  if (getpid() != 1) _exit(2);
  const std::optional<Setup> setup = ReadSetup();
  if (!setup) Die("tollbox-zygote: reading its setup");
  // Every page makes each fork dearer.
  malloc_trim(0);
  const pid_t zygote = fork();
  if (zygote < 0) Die("tollbox-zygote: fork");
  if (zygote == 0) ForkOnRequest(*setup);

  close(kProxyDescriptor);
  prctl(PR_SET_NAME, "zygote-keeper");
  Send(Type::kReady, 0);
  while (TEMP_FAILURE_RETRY(waitpid(-1, nullptr, __WALL)) > 0) {
  }
  // The executor may still be reading what the last sandbox said, and would take our end for a
  // fault.
  for (char byte = 0; TEMP_FAILURE_RETRY(read(kControlDescriptor, &byte, 1)) > 0;) {
  }
  _exit(0);
}

}  // namespace
}  // namespace tollbox::executor::guest

// Returns once in each sandbox, in a process that is as if it had just been started there.
// REQUIRES: the caller has one thread, and treats the return as that of a fork's child.
extern "C" [[gnu::visibility("default")]] void TollboxZygote() {
  if (setjmp(tollbox::executor::guest::interpreter) == 0) tollbox::executor::guest::Serve();
}
