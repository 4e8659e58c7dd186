#include "gateway/settings.h"

#include <absl/status/status_macros.h>
#include <absl/strings/strip.h>

#include "common/service/network.h"

namespace tollbox::gateway {
namespace {

operations::Ceilings ReadCeilings(const config::Section& limits) {
  const auto mebibytes = [&](std::string_view key, int64_t fallback, int64_t least) {
    return limits.Integer(key, fallback >> 20, {.min = least, .max = 1 << 20}) << 20;
  };
  operations::Ceilings ceilings;
  ceilings.wall_time = limits.Duration("timeout", ceilings.wall_time);
  ceilings.memory_bytes = mebibytes("memory_mib", ceilings.memory_bytes, 16);
  ceilings.disk_bytes = mebibytes("disk_mib", ceilings.disk_bytes, 2);
  ceilings.output_bytes = mebibytes("output_mib", ceilings.output_bytes, 1);
  ceilings.processes =
      static_cast<int>(limits.Integer("processes", ceilings.processes, {.min = 1, .max = 32768}));
  ceilings.browser_memory_bytes = mebibytes(
      "browser_memory_mib", std::max(ceilings.browser_memory_bytes, ceilings.memory_bytes), 512);
  ceilings.browser_processes = std::max(ceilings.browser_processes, ceilings.processes);
  return ceilings;
}

std::string ReadPublicUrl(const config::Section& section) {
  const std::string url = section.Text(
      "public_url", (section.Has("tls") ? "https://" : "http://") + section.Text("listen", ""));
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    section.Reject("public_url", "must start with http:// or https://");
  }
  return std::string(absl::StripSuffix(url, "/"));
}

}  // namespace

absl::StatusOr<Settings> Settings::Read(const config::Section& root, const config::Section& section,
                                        const std::shared_ptr<tls::Identity>& identity) {
  Settings settings{
      .grpc_listen = section.RequiredText("grpc_listen"),
      .admin_listen = section.RequiredText("admin_listen"),
      .public_url = ReadPublicUrl(section),
      .payment = service::ReadPeer(section, "payment", identity),
      .iam = service::ReadPeer(section, "iam", identity),
      .executor = service::ReadPeer(section, "executor", identity),
      .ledger = service::ReadPeer(section, "ledger", identity),
      .keys_required = !root.Flag("payments", true),
      .capture_first = section.Flag("capture_first", false),
      .pause_sessions_on_stop = section.Flag("pause_sessions_on_stop", false),
      .queue_timeout = section.Duration("queue_timeout", absl::Seconds(60)),
      .ceilings = ReadCeilings(section.Child("limits")),
  };
  ABSL_RETURN_IF_ERROR(section.Finish());
  return settings;
}

}  // namespace tollbox::gateway
