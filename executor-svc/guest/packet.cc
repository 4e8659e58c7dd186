#include "executor-svc/guest/packet.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace tollbox::executor::guest {
namespace {

constexpr size_t kMaxDescriptors = 8;
constexpr size_t kControlBytes = CMSG_SPACE(kMaxDescriptors * sizeof(int));

}  // namespace

bool SendPacket(int socket, std::string_view bytes, std::span<const int> descriptors) {
  if (descriptors.size() > kMaxDescriptors) return false;
  iovec data = {.iov_base = const_cast<char*>(bytes.data()), .iov_len = bytes.size()};
  alignas(cmsghdr) char control[kControlBytes] = {};
  const msghdr message = {
      .msg_iov = &data,
      .msg_iovlen = 1,
      .msg_control = control,
      .msg_controllen = descriptors.empty() ? 0 : CMSG_SPACE(descriptors.size_bytes())};
  if (cmsghdr* header = CMSG_FIRSTHDR(&message)) {
    header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  }
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == std::ssize(bytes);
}

std::optional<Packet> ReceivePacket(int socket, size_t max_bytes) {
  Packet packet;
  packet.bytes.resize(max_bytes);
  iovec data = {.iov_base = packet.bytes.data(), .iov_len = max_bytes};
  alignas(cmsghdr) char control[kControlBytes] = {};
  msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  const ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  if (count <= 0) return std::nullopt;
  packet.bytes.resize(count);
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int descriptor = -1;
      memcpy(&descriptor, CMSG_DATA(header) + at, sizeof descriptor);
      packet.descriptors.emplace_back(descriptor);
    }
  }
  if ((message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0) return std::nullopt;
  return packet;
}

}  // namespace tollbox::executor::guest
