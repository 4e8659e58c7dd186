#include "executor-svc/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <thread>

#include "common/files/certificates.h"
#include "common/files/files.h"
#include "executor-svc/launchers/gvisor/gvisor_launcher.h"
#include "operations/operation.h"

namespace tollbox::executor {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
// For the zygote and the launchers' test jobs.
constexpr int64_t kOwnSandboxBytes = 64 * kMebibyte;
// A sandbox in the pool runs nobody's code. The largest, Node under gVisor, holds less than this.
constexpr int64_t kPooledSandboxBytes = 48 * kMebibyte;

// By default, a third is left to the services, PostgreSQL and the rest of the machine.
int64_t ReadMemory(const config::Section& config, int64_t available_bytes) {
  const int64_t available = available_bytes / kMebibyte;
  const int64_t usual = available - std::clamp<int64_t>(available / 3, 256, 2048);
  constexpr int64_t kLeast = 128;
  return kMebibyte * config.Integer("memory_mib", std::max(usual, kLeast),
                                    {.min = kLeast, .max = std::max(available, kLeast)});
}

egress::FetchRules ReadFetchRules(const config::Section& section) {
  egress::FetchRules rules = {.ca_file = files::TrustedCertificates()};
  if (absl::StatusOr<egress::Guard> guard = egress::Guard::Allowing(section.List("allow"));
      guard.ok()) {
    rules.guard = *std::move(guard);
  } else {
    section.Reject("allow", absl::StrCat("has a bad entry: ", guard.status().message()));
  }
  if (const std::optional<std::filesystem::path> file = section.Path("ca_file")) {
    rules.ca_file = *file;
    if (!files::Read(*file).value_or("").contains("-----BEGIN")) {
      section.Reject("ca_file", "must name a readable file of PEM certificates");
    }
  }
  return rules;
}

// Three quarters, but never none.
int64_t OneCallersShare(int64_t all) { return std::max<int64_t>(all * 3 / 4, 1); }

Capacity ReadCapacity(const config::Section& config, int64_t memory_bytes, bool always_gvisor) {
  const int64_t usual_job =
      operations::Ceilings().memory_bytes + (always_gvisor ? kGvisorMemoryBytes : 0);
  const int64_t usable = memory_bytes - kOwnSandboxBytes;
  // Jobs often wait, so there are more slots than cores, as far as the memory goes.
  const int64_t cores = std::thread::hardware_concurrency();
  const int64_t usual_slots = std::min(4 * cores, usable / (usual_job + kPooledSandboxBytes));
  const int64_t slots =
      config.Integer("slots", std::max<int64_t>(usual_slots, 2), {.min = 1, .max = 4096});
  const int64_t queue = config.Integer("queue", 256, {.min = 0, .max = 65536});

  // The pool is a luxury, so it gets only what leaves room for jobs.
  const int64_t pool_room = std::clamp<int64_t>(usable - usual_job, 0, usable / 4);
  const int64_t pool = std::min(config.Integer("pool", slots, {.min = 0, .max = 4096}),
                                pool_room / kPooledSandboxBytes);
  const int64_t admitted = usable - pool * kPooledSandboxBytes;
  const int64_t jobs_only = std::max(admitted / 4, usual_job);
  const int64_t usual_sessions =
      std::clamp<int64_t>((admitted - jobs_only) / usual_job, 0, 2 * slots);
  return {.slots = static_cast<int>(slots),
          .queue = static_cast<size_t>(queue),
          .slots_per_caller = static_cast<int>(
              config.Integer("slots_per_caller", OneCallersShare(slots), {.min = 1, .max = 4096})),
          .queue_per_caller = static_cast<size_t>(OneCallersShare(queue)),
          .pool = static_cast<int>(pool),
          .sessions =
              static_cast<int>(config.Integer("sessions", usual_sessions, {.min = 0, .max = 4096})),
          .memory_bytes = admitted,
          .jobs_only_bytes = jobs_only};
}

// Unless the configuration shows that no stranger can pay, we assume that one can.
bool ReadAlwaysGvisor(const config::Section& root, const config::Section& config) {
  const bool selling = root.Flag("payments", true) && !root.Child("payment").Has("chain_instance");
  const std::string launcher = config.Text("launcher", selling ? "gvisor" : "namespaces");
  if (launcher != "gvisor" && launcher != "namespaces") {
    config.Reject("launcher", "must be gvisor or namespaces");
  }
  return launcher != "namespaces";
}

egress::AllowList ReadNetwork(const config::Section& config) {
  const std::vector<std::string> entries = config.List("network");
  if (entries.size() == 1 && (entries[0] == "off" || entries[0] == "false")) return {};
  absl::StatusOr<egress::AllowList> list = egress::AllowList::Parse(entries);
  if (!list.ok())
    config.Reject("network", absl::StrCat("has a bad entry: ", list.status().message()));
  return std::move(list).value_or(egress::AllowList());
}

// Whether it starts with a letter, a digit or "_", and has only those and `others`.
bool IsWord(std::string_view text, std::string_view others) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return !text.empty() && plain(text.front()) &&
         std::ranges::all_of(text, [&](char c) { return plain(c) || others.contains(c); });
}

std::vector<std::string> ReadImagePackages(const config::Section& images, const std::string& name) {
  std::vector<std::string> packages = images.List(name);
  // With no colon or slash, a package cannot name another channel.
  const auto is_package = [](const std::string& text) { return IsWord(text, "-.=<>!*,+ "); };
  if (packages.empty() || !std::ranges::all_of(packages, is_package)) {
    images.Reject(name,
                  "must list conda-forge packages, such as [scipy, ffmpeg=7], or name an OCI "
                  "image, such as {oci: \"python:3.13\"}");
  }
  return packages;
}

// An archive's path is made absolute, which is how the scripts tell it from a reference.
std::string ReadOciSource(const config::Section& image) {
  const std::string text = image.RequiredText("oci");
  const auto ends_it = [&](const char* end) { return text.ends_with(end); };
  if (text.starts_with('/') || text.starts_with('.') ||
      std::ranges::any_of(std::array{".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.zst"}, ends_it)) {
    return image.Path("oci").value_or("").lexically_normal();
  }
  std::string reference(absl::StripPrefix(text, "docker://"));
  if (!IsWord(reference, "-./:@") || reference.contains("//")) {
    image.Reject("oci", "must be a reference, such as ghcr.io/team/app:1.4, or the path of a .tar");
  }
  return reference;
}

ImageOptions ReadImages(const config::Section& config, const std::filesystem::path& prefix) {
  ImageOptions options = {.prefix = prefix,
                          .locks = config.Path("image_locks").value_or(""),
                          .build_at_start = config.Flag("build_images_at_start", true),
                          .search_cache = true};
  const config::Section images = config.Child("images");
  for (const std::string& name : images.Keys()) {
    if (!IsWord(name, "-.") || name == "default") {
      images.Reject(name, "needs a name of letters, digits and -._ other than default");
    } else if (images.HasMapping(name)) {
      options.listed[name] = {"--oci", ReadOciSource(images.Child(name))};
    } else {
      options.listed[name] = ReadImagePackages(images, name);
    }
  }
  return options;
}

}  // namespace

Settings Settings::Read(const config::Section& root, const config::Section& config,
                        const std::filesystem::path& prefix, int64_t available_bytes) {
  const int64_t memory_bytes = ReadMemory(config, available_bytes);
  const bool always_gvisor = ReadAlwaysGvisor(root, config);
  return {.memory_bytes = memory_bytes,
          .capacity = ReadCapacity(config, memory_bytes, always_gvisor),
          .require_cgroups = config.Flag("require_cgroups", true),
          .sandbox_uid = static_cast<uid_t>(
              config.Integer("sandbox_uid", kDefaultSandboxUid, {.min = 1, .max = INT32_MAX})),
          .always_gvisor = always_gvisor,
          .zygote = config.Flag("zygote", true),
          .runsc = config.Path("runsc").value_or(prefix / "libexec/runsc"),
          .kvm = config.Flag("kvm", true),
          .disk_folder = config.Path("disk_folder").value_or(""),
          .drain_sessions = config.Duration("drain_sessions", absl::ZeroDuration()),
          .outbound = {.hosts = ReadNetwork(config),
                       .needs_grant = config.Flag("network_needs_grant", false),
                       .http_get = ReadFetchRules(config.Child("http_get"))},
          .images = ReadImages(config, prefix)};
}

}  // namespace tollbox::executor
