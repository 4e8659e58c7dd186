#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>

#include "common/files/unique_fd.h"
#include "executor-svc/launchers/cgroups/group.h"
#include "executor-svc/launchers/cgroups/layout.h"

namespace tollbox::executor::cgroups {

// The cgroup that holds one executor's sandboxes, and must outlive them. Thread-safe.
//
// An executor keeps a lock on its tree's folders. So a tree that is not locked belongs to one that
// was killed, and the next to start removes it, while trees in use are left alone.
class Tree {
 public:
  // All its sandboxes together get `memory_bytes`. It changes no limit of any existing group.
  // FailedPrecondition: names the cause and the cure.
  static absl::StatusOr<std::unique_ptr<Tree>> Create(int64_t memory_bytes = AvailableMemory());
  ~Tree();

  absl::StatusOr<std::unique_ptr<Group>> NewGroup(const Resources& limits);
  // A kubelet sets a container's memory.oom.group, by which the kernel kills all of its processes
  // when it kills one. This clears that on the group that holds the tree, so that a shortage there,
  // or on the whole machine, ends one sandbox and not the executor with all the others.
  absl::Status DisableGroupOomKill() const;
  const Layout& layout() const { return layout_; }

 private:
  explicit Tree(Layout layout) : layout_(std::move(layout)) {}
  static absl::StatusOr<std::unique_ptr<Tree>> CreateNearOwnGroup(int64_t memory_bytes);
  absl::Status Configure();

  const Layout layout_;
  std::map<std::filesystem::path, UniqueFd> locks_;
  // Null under v2.
  std::unique_ptr<OomNotices> notices_;
  std::atomic<uint64_t> groups_made_ = 0;
};

}  // namespace tollbox::executor::cgroups
