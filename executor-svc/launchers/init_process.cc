#include "executor-svc/launchers/init_process.h"

#include <absl/strings/str_cat.h>
#include <poll.h>
#include <sys/syscall.h>

#include <cerrno>
#include <csignal>

namespace tollbox::executor {
namespace {

constexpr int kExitTimeoutMs = 10'000;

}  // namespace

std::vector<std::string> InitArguments(const SandboxSpec& spec) {
  std::vector<std::string> arguments;
  if (spec.proxy_socket) arguments.emplace_back(guest::kNetworkFlag);
  for (const uint16_t port : spec.forwarded_ports) arguments.push_back(absl::StrCat(port));
  return arguments;
}

void KillInit(const UniqueFd& init) {
  syscall(SYS_pidfd_send_signal, init.get(), SIGKILL, nullptr, 0);
}

bool EndInit(const UniqueFd& init) {
  KillInit(init);
  pollfd gone = {.fd = init.get(), .events = POLLIN};
  return TEMP_FAILURE_RETRY(poll(&gone, 1, kExitTimeoutMs)) == 1;
}

}  // namespace tollbox::executor
