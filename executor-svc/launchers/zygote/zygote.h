#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "common/files/unique_fd.h"
#include "executor-svc/launchers/cgroups/group.h"
#include "executor-svc/launchers/launcher.h"

namespace tollbox::executor {

// The executor's hold on one running zygote. Its destructor blocks, and ends every sandbox that the
// zygote made. Thread-safe.
class Zygote {
 public:
  // A new init that is ready.
  struct Child {
    UniqueFd process;
    Channel channel;
  };

  // `home` launches the sandbox that it lives in, as guest/zygote/contract.h describes.
  static absl::StatusOr<std::shared_ptr<Zygote>> Start(Launcher& home, const Image& image);

  // Blocks. `group` may be null.
  absl::StatusOr<Child> Fork(const SandboxSpec& spec, const cgroups::Group* group) const;
  // Whether its home has ended, which takes its sandboxes along. The death of the zygote's own
  // process harms none of them.
  bool HasCollapsed() const;

 private:
  Zygote(std::unique_ptr<Sandbox> home, UniqueFd requests)
      : home_(std::move(home)), requests_(std::move(requests)) {}

  const std::unique_ptr<Sandbox> home_;
  const UniqueFd requests_;
};

}  // namespace tollbox::executor
