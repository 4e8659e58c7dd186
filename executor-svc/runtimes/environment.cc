#include "executor-svc/runtimes/environment.h"

#include <absl/strings/str_cat.h>

#include <filesystem>

#include "executor-svc/guest/protocol.h"

namespace tollbox::executor {
namespace {

using Variables = Image::Table;

Variables DefaultVariables() {
  return {
      {"LANG", "C.UTF-8"},
      {"XDG_CACHE_HOME", "/tmp/.cache"},
      // So that a job which is stopped keeps what it has printed.
      {"PYTHONUNBUFFERED", "1"},
      // NumPy would start a thread for each of the host's cores, and threads count as processes.
      {"OPENBLAS_NUM_THREADS", "1"},
      // The image is read-only, so `pip install` and `npm install -g` write to ~/.local.
      {"PATH", "/home/user/.local/bin:/usr/bin:/bin"},
      {"NODE_PATH", "/home/user/.local/lib/node_modules"},
      {"NPM_CONFIG_PREFIX", "/home/user/.local"},
      {"NPM_CONFIG_CACHE", "/tmp/.cache/npm"},
      // Neither should make requests that nobody asked for, or keep trying a refused one.
      {"NPM_CONFIG_AUDIT", "false"},
      {"NPM_CONFIG_UPDATE_NOTIFIER", "false"},
      {"NPM_CONFIG_FETCH_RETRIES", "0"},
      {"PIP_DISABLE_PIP_VERSION_CHECK", "1"},
      {"PIP_RETRIES", "1"},
  };
}

// The proxy is named even with no network, so that a client is told why it has none.
Variables SandboxVariables() {
  const std::string proxy = absl::StrCat("http://127.0.0.1:", guest::kProxyPort);
  const std::string own = "localhost,.localhost,127.0.0.1,0.0.0.0,::1,sandbox";
  return {{"HOME", guest::kHome}, {"USER", "user"},  {"http_proxy", proxy},
          {"https_proxy", proxy}, {"no_proxy", own}, {"HTTP_PROXY", proxy},
          {"HTTPS_PROXY", proxy}, {"NO_PROXY", own}};
}

}  // namespace

std::vector<std::string> EnvironmentFor(const job::v1::Command& command, const Image& image,
                                        bool network) {
  Variables variables(command.environment().begin(), command.environment().end());
  if (command.has_terminal()) variables.emplace("TERM", "xterm-256color");
  variables.merge(SandboxVariables());
  variables.insert(image.environment.begin(), image.environment.end());
  variables.merge(DefaultVariables());
  if (network) {
    // For fetch(). It slows Node's start, and Node warns that it is new.
    variables.emplace("NODE_USE_ENV_PROXY", "1");
    // An older Node would not start with this option.
    if (!image.is_oci) variables.emplace("NODE_OPTIONS", "--disable-warning=UNDICI-EHPA");
  }
  if (const auto found = image.parts.find("playwright-core"); found != image.parts.end()) {
    const std::filesystem::path module = found->second;
    absl::StrAppend(&variables["NODE_PATH"], ":", module.parent_path().native());
  }
  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables) environment.push_back(absl::StrCat(name, "=", value));
  return environment;
}

std::string LocateProgram(const Image& image, const std::string& path) {
  static constexpr std::pair<const char*, const char*> kParts[] = {
      {"/bin/bash", "shell"}, {"/usr/bin/python3", "python3"}, {"/usr/bin/node", "node"}};
  for (const auto& [usual, part] : kParts) {
    if (path == usual && image.parts.contains(part)) return image.parts.at(part);
  }
  return path;
}

}  // namespace tollbox::executor
