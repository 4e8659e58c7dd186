#include "executor-svc/launchers/zygote/zygote.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <sys/socket.h>

#include <cerrno>

#include "executor-svc/guest/packet.h"
#include "executor-svc/launchers/init_process.h"

namespace tollbox::executor {
namespace {

constexpr absl::Duration kForkTimeout = absl::Seconds(20);
// A sandbox is charged to the zygote only for what it takes before it joins its own cgroup.
constexpr Resources kHomeResources = {.memory_bytes = int64_t{2} << 30, .tasks = 8192};

absl::StatusOr<std::pair<UniqueFd, UniqueFd>> SocketPair(int type) {
  int ends[2];
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make a socket");
  }
  return std::pair(UniqueFd(ends[0]), UniqueFd(ends[1]));
}

std::string RequestFor(const SandboxSpec& spec) {
  std::string request = guest::Pack({absl::StrCat(spec.disk_bytes)});
  for (const std::string& argument : InitArguments(spec)) request += guest::Pack({argument});
  return request;
}

bool Await(int descriptor, short events, absl::Duration timeout) {
  pollfd watched = {.fd = descriptor, .events = events};
  const auto patience = static_cast<int>(absl::ToInt64Milliseconds(timeout));
  return TEMP_FAILURE_RETRY(poll(&watched, 1, patience)) == 1;
}

absl::StatusOr<Zygote::Child> AwaitChild(UniqueFd socket) {
  std::optional<guest::Packet> greeting;
  if (Await(socket.get(), POLLIN, kForkTimeout)) greeting = guest::ReceivePacket(socket.get(), 1);
  if (!greeting) return absl::UnavailableError("the zygote did not answer");
  if (greeting->descriptors.size() != 1) {
    return absl::UnavailableError("the zygote could not fork into a new user namespace");
  }
  Zygote::Child child = {std::move(greeting->descriptors[0]), Channel(std::move(socket))};
  const auto first = child.channel.Receive(kForkTimeout).value_or(std::nullopt);
  if (first && first->type == guest::Type::kReady) return child;
  EndInit(child.process);
  return absl::UnavailableError(
      absl::StrCat("the zygote's child ", first ? first->payload : "did not answer"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Zygote>> Zygote::Start(Launcher& home, const Image& image) {
  ABSL_ASSIGN_OR_RETURN(auto requests, SocketPair(SOCK_SEQPACKET));
  ABSL_ASSIGN_OR_RETURN(
      std::unique_ptr<Sandbox> sandbox,
      home.Launch(
          {.image = image, .resources = kHomeResources, .proxy_socket = requests.second.get()}));
  return std::shared_ptr<Zygote>(new Zygote(std::move(sandbox), std::move(requests.first)));
}

absl::StatusOr<Zygote::Child> Zygote::Fork(const SandboxSpec& spec,
                                           const cgroups::Group* group) const {
  std::vector<UniqueFd> memberships;
  if (group != nullptr) {
    ABSL_ASSIGN_OR_RETURN(memberships, group->OpenMembershipFiles());
  }
  ABSL_ASSIGN_OR_RETURN(auto control, SocketPair(SOCK_STREAM));
  std::vector<int> descriptors = {control.second.get()};
  if (spec.proxy_socket) descriptors.push_back(*spec.proxy_socket);
  for (const UniqueFd& file : memberships) descriptors.push_back(file.get());
  if (!Await(requests_.get(), POLLOUT, kForkTimeout) ||
      !guest::SendPacket(requests_.get(), RequestFor(spec), descriptors)) {
    return absl::UnavailableError("the zygote takes no request");
  }
  control.second = UniqueFd();
  return AwaitChild(std::move(control.first));
}

bool Zygote::HasCollapsed() const { return home_->init().HasHungUp(); }

}  // namespace tollbox::executor
