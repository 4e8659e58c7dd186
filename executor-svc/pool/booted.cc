#include "executor-svc/pool/booted.h"

#include <absl/status/status_macros.h>

#include "common/rpc/time.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

constexpr absl::Duration kRuntimeStartTimeout = absl::Seconds(30);
constexpr std::string_view kReady = "ready\n";

}  // namespace

Shape Shape::For(const job::v1::Job& job, Launcher& launcher, const Image& image, bool network) {
  const job::v1::Command& command = job.command();
  // A process cannot be given these after it has started.
  const bool ordinary =
      command.environment().empty() &&
      (command.working_directory().empty() || command.working_directory() == image.workdir);
  Shape shape = {.launcher = &launcher,
                 .options = SandboxOptions::For(job, network),
                 .runtime = ordinary ? command.runtime() : job::v1::RUNTIME_UNSPECIFIED};
  shape.options.image = &image;
  // Variables could give Node options that its snapshot was not made with.
  shape.options.snapshots = shape.runtime == job::v1::RUNTIME_NODE && !network &&
                            launcher.name() == kGvisor && !image.snapshots.empty();
  return shape;
}

absl::StatusOr<Booted> Booted::Start(const Shape& shape, const egress::ProxyContext* proxies,
                                     Scope& scope) {
  const SandboxOptions& options = shape.options;
  SandboxSpec spec = {.image = *options.image,
                      .resources = {options.memory_bytes, options.tasks, options.yields},
                      .disk_bytes = options.disk_bytes,
                      .snapshots = options.snapshots,
                      .on_disk = options.on_disk};
  std::unique_ptr<egress::Proxy> proxy;
  UniqueFd proxy_socket;
  if (options.network) {
    ABSL_ASSIGN_OR_RETURN(proxy, egress::Proxy::Start(*proxies));
    proxy_socket = proxy->TakeSocket();
    spec.proxy_socket = proxy_socket.get();
    spec.forwarded_ports = proxies->allowed.LoopbackPorts();
  }
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Sandbox> sandbox, shape.launcher->Launch(spec));
  job::v1::Isolation isolation;
  isolation.set_launcher(shape.launcher->name());
  isolation.set_image_digest(options.image->digest);
  isolation.set_network(options.network);
  Booted booted = {
      .options = options,
      .guest = Guest::Attach(std::move(sandbox), std::move(proxy), std::move(isolation), scope)};
  if (shape.runtime == job::v1::RUNTIME_UNSPECIFIED) return booted;

  job::v1::Command command;
  command.set_runtime(shape.runtime);
  const absl::Status started = SyncWait(booted.StartRuntime(command));
  ABSL_ASSIGN_OR_RETURN(const Usage usage, booted.guest->Measure());
  if (usage.memory_events > 0) {
    return absl::InvalidArgumentError("The runtime does not fit in the memory limit. Raise it.");
  }
  ABSL_RETURN_IF_ERROR(started);
  return booted;
}

Task<absl::Status> Booted::StartRuntime(const job::v1::Command& command) {
  CO_ASSIGN_OR_RETURN(const guest::Start start, StartFor(command, options));
  CO_ASSIGN_OR_RETURN(runtime, guest->Start(start, std::nullopt));
  CO_ASSIGN_OR_RETURN(
      const job::v1::Outcome said,
      co_await guest->ReadLine(*runtime, {}, Guest::Stream::kStdout, kRuntimeStartTimeout));
  if (said.standard_output() == kReady) co_return absl::OkStatus();
  co_return absl::UnavailableError("the runtime did not start, and said " +
                                   text::Quote(said.standard_error()));
}

Task<absl::Status> Booted::Rehearse() const {
  job::v1::Command command;
  for (const char* word : {"/bin/bash", "-c", ":"}) command.add_argv(word);
  CO_ASSIGN_OR_RETURN(guest::Start start, StartFor(command, options));
  // An image's own variables could make the shell run something.
  start.environment = {"LANG=C.UTF-8"};
  start.kept = true;
  Assignment assignment;
  *assignment.limits.mutable_wall_time() = rpc::ToProto(kRuntimeStartTimeout);
  CO_ASSIGN_OR_RETURN(const Guest::ProcessId id, guest->Start(start, std::move(assignment)));
  CO_RETURN_IF_ERROR((co_await guest->Read(id, {})).status());
  guest->Forget(id);
  co_return absl::OkStatus();
}

}  // namespace tollbox::executor
