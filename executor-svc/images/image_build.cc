#include "executor-svc/images/image_build.h"

#include <absl/status/status_macros.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "common/files/files.h"
#include "common/process/child.h"
#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor {
namespace {

constexpr absl::Duration kTimeout = absl::Minutes(30);
constexpr size_t kKeptErrorBytes = 2000;

// The executor's variables may hold other services' secrets, and packages may run scripts.
std::vector<std::string> BuildEnvironment() {
  std::vector<std::string> variables = process::CurrentEnvironment();
  std::erase_if(variables, [](const std::string& variable) {
    return std::ranges::none_of(
        std::array{"PATH=", "HOME=", "TMPDIR=", "XDG_CACHE_HOME=", "TOLLBOX_CACHE=", "CONDA_",
                   "MAMBA_", "SSL_CERT_", "CURL_CA_BUNDLE=", "REQUESTS_CA_BUNDLE=", "HTTP_PROXY=",
                   "HTTPS_PROXY=", "NO_PROXY="},
        [&](const char* start) { return absl::StartsWithIgnoreCase(variable, start); });
  });
  return variables;
}

std::string Contents(const UniqueFd& file) {
  return files::Read(absl::StrCat("/proc/self/fd/", file.get())).value_or("");
}

}  // namespace

absl::StatusOr<BuiltImage> BuildImage(std::vector<std::string> argv, const std::stop_token& stop) {
  const UniqueFd output(memfd_create("output", MFD_CLOEXEC));
  const UniqueFd errors(memfd_create("errors", MFD_CLOEXEC));
  ABSL_ASSIGN_OR_RETURN(process::Child script,
                        process::Child::Start({.argv = std::move(argv),
                                               .environment = BuildEnvironment(),
                                               .descriptors = {{STDOUT_FILENO, output.get()},
                                                               {STDERR_FILENO, errors.get()}},
                                               .own_session = true,
                                               .parent_death_signal = SIGKILL}));
  for (const Stopwatch building; !script.WaitFor(absl::Milliseconds(100));) {
    // It has not been reaped, so the group is still its own.
    if (stop.stop_requested() || building.Elapsed() > kTimeout) kill(-script.pid(), SIGKILL);
  }
  const std::vector<std::string> lines = absl::StrSplit(Contents(output), '\n', absl::SkipEmpty());
  if (!script.Wait().ok() || lines.size() != 2) {
    const std::string said = Contents(errors);
    return absl::UnavailableError(
        absl::StrCat(script.Wait().ToString(), ": ",
                     said.substr(said.size() - std::min(said.size(), kKeptErrorBytes))));
  }
  ABSL_ASSIGN_OR_RETURN(Image image, Image::Load(lines[0]));
  return BuiltImage{std::move(image), lines[1]};
}

}  // namespace tollbox::executor
