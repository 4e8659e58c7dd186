#include "executor-svc/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "executor-svc/egress/fetch_settings.h"

namespace tollbox::executor {
namespace {

// Jobs often wait, so there are more slots than cores, as long as each has a gibibyte.
int64_t DefaultSlots() {
  const int64_t gibibytes = (sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) >> 30;
  const int64_t cores = std::thread::hardware_concurrency();
  return std::max<int64_t>(std::min(4 * cores, gibibytes), 2);
}

// Three quarters, but never none.
int64_t OneCallersShare(int64_t all) { return std::max<int64_t>(all * 3 / 4, 1); }

Capacity ReadCapacity(const config::Section& config) {
  const int64_t slots = config.Integer("slots", DefaultSlots(), {.min = 1, .max = 4096});
  const int64_t queue = config.Integer("queue", 256, {.min = 0, .max = 65536});
  return {
      .slots = static_cast<int>(slots),
      .queue = static_cast<size_t>(queue),
      .slots_per_caller = static_cast<int>(
          config.Integer("slots_per_caller", OneCallersShare(slots), {.min = 1, .max = 4096})),
      .queue_per_caller = static_cast<size_t>(OneCallersShare(queue)),
      .pool = static_cast<int>(config.Integer("pool", slots, {.min = 0, .max = 4096})),
      .sessions = static_cast<int>(config.Integer("sessions", 2 * slots, {.min = 0, .max = 4096}))};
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

ImageOptions ReadImages(const config::Section& config, const std::filesystem::path& prefix) {
  ImageOptions options = {.prefix = prefix, .locks = config.Path("image_locks").value_or("")};
  const config::Section images = config.Child("images");
  for (const std::string& name : images.Keys()) {
    const std::vector<std::string>& packages = options.listed[name] = images.List(name);
    // With no colon or slash, a package cannot name another channel.
    const auto is_package = [](const std::string& text) { return IsWord(text, "-.=<>!*,+ "); };
    if (!IsWord(name, "-.") || name == "default") {
      images.Reject(name, "needs a name of letters, digits and -._ other than default");
    } else if (packages.empty() || !std::ranges::all_of(packages, is_package)) {
      images.Reject(name, "must list conda-forge packages, such as [scipy, ffmpeg=7]");
    }
  }
  return options;
}

}  // namespace

Settings Settings::Read(const config::Section& root, const config::Section& config,
                        const std::filesystem::path& prefix) {
  return {.capacity = ReadCapacity(config),
          .require_cgroups = config.Flag("require_cgroups", true),
          .sandbox_uid = static_cast<uid_t>(
              config.Integer("sandbox_uid", kDefaultSandboxUid, {.min = 1, .max = INT32_MAX})),
          .always_gvisor = ReadAlwaysGvisor(root, config),
          .zygote = config.Flag("zygote", true),
          .runsc = config.Path("runsc").value_or(prefix / "libexec/runsc"),
          .outbound = {.hosts = ReadNetwork(config),
                       .needs_grant = config.Flag("network_needs_grant", false),
                       .http_get = egress::ReadFetchRules(config.Child("http_get"))},
          .images = ReadImages(config, prefix)};
}

}  // namespace tollbox::executor
