#include "executor-svc/images/image_build.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "common/files/files.h"
#include "common/process/child.h"
#include "executor-svc/telemetry/stopwatch.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

constexpr absl::Duration kTimeout = absl::Hours(1);
constexpr size_t kKeptErrorBytes = 2000;
// How the scripts announce each step.
constexpr std::string_view kStep = "==> ";

// The executor's variables may hold other services' secrets, and packages may run scripts.
std::vector<std::string> BuildEnvironment() {
  std::vector<std::string> variables = process::CurrentEnvironment();
  std::erase_if(variables, [](const std::string& variable) {
    return std::ranges::none_of(
        std::array{"PATH=", "HOME=", "TMPDIR=", "XDG_CACHE_HOME=", "TOLLBOX_CACHE=",
                   "TOLLBOX_DEBIAN_MIRROR=", "CONDA_", "MAMBA_", "NPM_CONFIG_REGISTRY=",
                   "DOCKER_CONFIG=", "REGISTRY_AUTH_FILE=", "XDG_RUNTIME_DIR=", "SSL_CERT_",
                   "CURL_CA_BUNDLE=", "REQUESTS_CA_BUNDLE=", "NODE_EXTRA_CA_CERTS=", "HTTP_PROXY=",
                   "HTTPS_PROXY=", "NO_PROXY="},
        [&](const char* start) { return absl::StartsWithIgnoreCase(variable, start); });
  });
  return variables;
}

std::string Contents(const UniqueFd& file) {
  return files::Read(absl::StrCat("/proc/self/fd/", file.get())).value_or("");
}

// Callers see it, so one that names a folder or a registry is passed over.
std::string LatestStep(const std::string& said) {
  std::string_view latest = "Starting";
  for (std::string_view line : absl::StrSplit(said, '\n')) {
    if (absl::ConsumePrefix(&line, kStep) && !line.contains('/')) latest = line;
  }
  return text::ToValidUtf8(latest);
}

std::string Complaint(const std::string& said) {
  std::string complaint;
  for (const std::string_view line : absl::StrSplit(said, '\n', absl::SkipWhitespace())) {
    if (!line.starts_with(kStep)) absl::StrAppend(&complaint, line, " ");
  }
  complaint.erase(0, complaint.size() - std::min(complaint.size(), kKeptErrorBytes));
  return text::ToValidUtf8(absl::StripAsciiWhitespace(complaint));
}

}  // namespace

absl::StatusOr<std::filesystem::path> BuildImage(std::vector<std::string> argv,
                                                 const std::stop_token& stop,
                                                 absl::FunctionRef<void(std::string_view)> report) {
  if (std::error_code error; !std::filesystem::exists(argv.front(), error)) {
    return absl::UnavailableError(
        "This installation builds no images. Add them to it with k8s/image/build --image, and "
        "leave them out of executor.images.");
  }
  const UniqueFd output(memfd_create("output", MFD_CLOEXEC));
  const UniqueFd errors(memfd_create("errors", MFD_CLOEXEC));
  ABSL_ASSIGN_OR_RETURN(process::Child script,
                        process::Child::Start({.argv = std::move(argv),
                                               .environment = BuildEnvironment(),
                                               .descriptors = {{STDOUT_FILENO, output.get()},
                                                               {STDERR_FILENO, errors.get()}},
                                               .own_session = true,
                                               .parent_death_signal = SIGKILL}));
  const Stopwatch building;
  while (!script.WaitFor(absl::Milliseconds(100))) {
    // It has not been reaped, so the group is still its own.
    if (stop.stop_requested() || building.Elapsed() > kTimeout) kill(-script.pid(), SIGKILL);
    report(LatestStep(Contents(errors)));
  }
  const std::vector<std::string> lines = absl::StrSplit(Contents(output), '\n', absl::SkipEmpty());
  if (script.Wait().ok() && !lines.empty()) return std::filesystem::path(lines.back());
  if (building.Elapsed() > kTimeout) {
    return absl::UnavailableError(absl::StrCat("It was given up after ",
                                               absl::FormatDuration(kTimeout),
                                               ", at this step: ", LatestStep(Contents(errors))));
  }
  return absl::UnavailableError(
      absl::StrCat(Complaint(Contents(errors)), " (", script.Wait().ToString(), ")"));
}

}  // namespace tollbox::executor
