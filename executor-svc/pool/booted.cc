#include "executor-svc/pool/booted.h"

#include <absl/status/status_macros.h>

namespace tollbox::executor {

Shape Shape::For(const job::v1::Job& job, Launcher& launcher, const Image& image, bool network) {
  const job::v1::Command& command = job.command();
  // A process cannot be given these after it has started.
  const bool ordinary =
      command.environment().empty() &&
      (command.working_directory().empty() || command.working_directory() == guest::kWorkspace);
  Shape shape = {.launcher = &launcher,
                 .image = &image,
                 .allowance = Allowance::For(job, network),
                 .runtime = ordinary ? command.runtime() : job::v1::RUNTIME_UNSPECIFIED};
  // Variables could give Node options that its snapshot was not made with.
  shape.allowance.snapshots = shape.runtime == job::v1::RUNTIME_NODE && !network &&
                              launcher.name() == kGvisor && !image.snapshots.empty();
  return shape;
}

absl::StatusOr<Booted> Booted::Start(const Shape& shape, const egress::Gate* gate) {
  const Allowance& allowance = shape.allowance;
  SandboxSpec spec = {.image = *shape.image,
                      .resources = {allowance.memory_bytes, allowance.tasks, allowance.yields},
                      .disk_bytes = allowance.disk_bytes,
                      .snapshots = allowance.snapshots};
  Booted booted;
  UniqueFd door;
  if (allowance.network) {
    ABSL_ASSIGN_OR_RETURN(booted.proxy, egress::Proxy::Start(*gate));
    door = booted.proxy->TakeDoor();
    spec.door = door.get();
    spec.forwarded_ports = gate->allowed.LoopbackPorts();
  }
  ABSL_ASSIGN_OR_RETURN(booted.sandbox, shape.launcher->Launch(spec));
  if (shape.runtime == job::v1::RUNTIME_UNSPECIFIED) return booted;

  job::v1::Command command;
  command.set_runtime(shape.runtime);
  const absl::StatusOr<uint32_t> runtime = StartRuntime(*booted.sandbox, command, allowance);
  if (booted.sandbox->Measure().value_or(Usage()).out_of_memory) {
    return absl::InvalidArgumentError("The runtime does not fit in the memory limit. Raise it.");
  }
  ABSL_ASSIGN_OR_RETURN(booted.runtime, runtime);
  return booted;
}

}  // namespace tollbox::executor
