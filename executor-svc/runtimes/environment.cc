#include "executor-svc/runtimes/environment.h"

#include <absl/strings/str_cat.h>

#include <map>

#include "executor-svc/guest/protocol.h"

namespace tollbox::executor {
namespace {

using Variables = std::map<std::string, std::string>;

Variables Defaults() {
  return {
      {"HOME", guest::kWorkspace},
      {"LANG", "C.UTF-8"},
      {"USER", "user"},
      {"XDG_CACHE_HOME", "/tmp/.cache"},
      // So that a job which is stopped keeps what it has printed.
      {"PYTHONUNBUFFERED", "1"},
      // NumPy would start a thread for each of the host's cores, and threads count as processes.
      {"OPENBLAS_NUM_THREADS", "1"},
      // The image is read-only, so `pip install` and `npm install -g` write to ~/.local.
      {"PATH", "/workspace/.local/bin:/usr/bin:/bin"},
      {"NODE_PATH", "/workspace/.local/lib/node_modules"},
      {"NPM_CONFIG_PREFIX", "/workspace/.local"},
      {"NPM_CONFIG_CACHE", "/tmp/.cache/npm"},
      // Neither should make requests that nobody asked for, or keep trying a refused one.
      {"NPM_CONFIG_AUDIT", "false"},
      {"NPM_CONFIG_UPDATE_NOTIFIER", "false"},
      {"NPM_CONFIG_FETCH_RETRIES", "0"},
      {"PIP_DISABLE_PIP_VERSION_CHECK", "1"},
      {"PIP_RETRIES", "1"},
  };
}

// They are set even with no network, so that a client is told why it has none.
Variables ProxySettings(bool network) {
  const std::string proxy = absl::StrCat("http://127.0.0.1:", guest::kProxyPort);
  const std::string own = "localhost,127.0.0.1,0.0.0.0,sandbox";
  Variables variables = {{"http_proxy", proxy}, {"https_proxy", proxy}, {"no_proxy", own},
                         {"HTTP_PROXY", proxy}, {"HTTPS_PROXY", proxy}, {"NO_PROXY", own}};
  if (network) {
    // For fetch(). It slows Node's start, and Node warns that it is new.
    variables["NODE_USE_ENV_PROXY"] = "1";
    variables["NODE_OPTIONS"] = "--disable-warning=UNDICI-EHPA";
  }
  return variables;
}

}  // namespace

std::vector<std::string> EnvironmentFor(const job::v1::Command& command, bool network) {
  Variables variables(command.environment().begin(), command.environment().end());
  variables.merge(Defaults());
  variables.merge(ProxySettings(network));
  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables) environment.push_back(absl::StrCat(name, "=", value));
  return environment;
}

}  // namespace tollbox::executor
