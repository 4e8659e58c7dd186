#include "executor-svc/launchers/namespaces/seccomp_filter.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_split.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>

namespace tollbox::executor {
namespace {

// Left out on purpose: mounts, namespaces, ptrace and other processes' memory, bpf, perf, keyrings,
// io_uring, userfaultfd, modules, the clock, and clone3, whose flags a filter cannot see.
constexpr std::string_view kAllowed =
    // Files.
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl "
    "fdatasync fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstatfs fsync ftruncate "
    "futimesat getcwd getdents getdents64 getxattr ioctl lchown lgetxattr link linkat listxattr "
    "llistxattr lremovexattr lseek lsetxattr lstat mkdir mkdirat mknod mknodat newfstatat open "
    "openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead "
    "readlink readlinkat readv removexattr rename renameat renameat2 rmdir sendfile setxattr "
    "splice stat statfs statx symlink symlinkat sync_file_range tee truncate umask unlink unlinkat "
    "utime utimensat utimes write writev "
    // Memory.
    "brk get_mempolicy madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect "
    "mremap msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect "
    // Processes and threads.
    "arch_prctl capget capset execve execveat exit exit_group fork futex futex_waitv getcpu "
    "getegid geteuid getgid getgroups getpgid getpgrp getpid getppid getpriority getresgid "
    "getresuid getrlimit getrusage getsid gettid getuid ioprio_get pidfd_open prctl prlimit64 rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setparam sched_setscheduler "
    "sched_yield seccomp set_robust_list set_tid_address setfsgid setfsuid setgid setgroups "
    "setpgid setpriority setregid setresgid setresuid setreuid setrlimit setsid setuid vfork wait4 "
    "waitid "
    // Signals and time.
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep pause "
    "pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer sigaltstack signalfd "
    "signalfd4 tgkill time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime times tkill "
    // Waiting for events.
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "inotify_add_watch inotify_init inotify_init1 inotify_rm_watch poll ppoll pselect6 select "
    // Sockets and System V IPC, both inside the sandbox's own namespaces.
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown msgctl msgget msgrcv msgsnd semctl semget "
    "semop semtimedop shmat shmctl shmdt shmget "
    // The machine.
    "getrandom sysinfo uname";

constexpr scmp_datum_t kNamespaceFlags = CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET |
                                         CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER | CLONE_NEWUTS;

absl::Status Check(int result, const std::string& step) {
  return result == 0 ? absl::OkStatus() : absl::ErrnoToStatus(-result, "seccomp: " + step);
}

scmp_arg_cmp Equals(unsigned argument, scmp_datum_t value) {
  return {.arg = argument, .op = SCMP_CMP_EQ, .datum_a = value};
}

absl::Status Allow(scmp_filter_ctx filter, const std::string& call,
                   std::initializer_list<scmp_arg_cmp> conditions = {}) {
  return Check(
      seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(call.c_str()),
                             conditions.size(), conditions.begin()),
      call);
}

absl::Status AddRules(scmp_filter_ctx filter) {
  for (const std::string_view call : absl::StrSplit(kAllowed, ' ')) {
    ABSL_RETURN_IF_ERROR(Allow(filter, std::string(call)));
  }
  ABSL_RETURN_IF_ERROR(
      Allow(filter, "clone", {{.arg = 0, .op = SCMP_CMP_MASKED_EQ, .datum_a = kNamespaceFlags}}));
  // Other families are rarely audited, and AF_VSOCK ignores network namespaces.
  for (const int family : {AF_UNIX, AF_INET, AF_INET6}) {
    ABSL_RETURN_IF_ERROR(Allow(filter, "socket", {Equals(0, family)}));
  }
  // The C library lists interfaces this way.
  ABSL_RETURN_IF_ERROR(Allow(filter, "socket", {Equals(0, AF_NETLINK), Equals(2, NETLINK_ROUTE)}));
  return Allow(filter, "socketpair", {Equals(0, AF_UNIX)});
}

}  // namespace

absl::StatusOr<std::string> CompileSeccompFilter() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(
      seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), seccomp_release);
  if (!filter) return absl::InternalError("seccomp: cannot start a filter");
  constexpr int kBinaryTree = 2;
  ABSL_RETURN_IF_ERROR(
      Check(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_OPTIMIZE, kBinaryTree), "optimize"));
  ABSL_RETURN_IF_ERROR(Check(
      seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "kill"));
  ABSL_RETURN_IF_ERROR(AddRules(filter.get()));

  // The buffer must be exact: libseccomp 2.6.0 fills a larger one by reading past its own.
  size_t size = 0;
  ABSL_RETURN_IF_ERROR(Check(seccomp_export_bpf_mem(filter.get(), nullptr, &size), "measure"));
  std::string program(size, '\0');
  ABSL_RETURN_IF_ERROR(
      Check(seccomp_export_bpf_mem(filter.get(), program.data(), &size), "export"));
  return program;
}

}  // namespace tollbox::executor
