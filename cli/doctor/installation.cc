#include "cli/doctor/installation.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "cli/connection/connection.h"
#include "common/files/files.h"
#include "common/http_client/http_client.h"
#include "libs/json/json.h"

namespace tollbox::cli::doctor {
namespace {

namespace fs = std::filesystem;

// A stack that was killed leaves its local.json behind.
json::Value FindRunning(const fs::path& data) {
  const json::Value about = ReadJsonFile(data / "local.json").value_or(nullptr);
  if (about.IsNull()) return nullptr;
  const std::string url = absl::StrCat(about["gatewayUrl"].Text(), "/healthz");
  return http_client::Send({.url = url}).ok() ? about : nullptr;
}

absl::StatusOr<fs::path> MakeScratch() {
  std::string path = fs::path(Variable("TMPDIR").value_or("/tmp")) / "tollbox-doctor-XXXXXX";
  if (mkdtemp(path.data()) != nullptr) return fs::absolute(path);
  return absl::ErrnoToStatus(errno, "cannot make a folder in $TMPDIR");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Installation>> Installation::Open(
    const std::optional<fs::path>& config, const fs::path& data) {
  std::unique_ptr<Installation> installation(new Installation());
  installation->data_ = fs::absolute(data).lexically_normal();
  installation->running_ = FindRunning(data);
  local::Flags flags = {.config = config};
  if (const std::string* file = installation->running_["configFile"].AsString(); file && !config) {
    flags.config = *file;
  }
  ABSL_ASSIGN_OR_RETURN(installation->settings_, local::Settings::Read(flags));
  if (const std::string* mode = installation->running_["mode"].AsString();
      mode != nullptr && *mode != local::ModeName(installation->settings_.mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the running stack is in ", *mode, " mode, so give the --config that it has"));
  }
  ABSL_ASSIGN_OR_RETURN(installation->scratch_, MakeScratch());
  ABSL_RETURN_IF_ERROR(installation->Rehearse());
  return installation;
}

Installation::~Installation() {
  std::error_code ignored;
  if (!scratch_.empty()) fs::remove_all(scratch_, ignored);
}

absl::Status Installation::Rehearse() {
  ABSL_ASSIGN_OR_RETURN(const local::DataFolder folder, local::DataFolder::Open(scratch_));
  std::error_code error;
  if (const fs::path gas_key = data_ / "keys/gas.key"; access(gas_key.c_str(), R_OK) == 0) {
    fs::create_symlink(gas_key, folder.keys() / "gas.key", error);
  }
  fs::create_symlink(data_ / folder.selling_since().filename(), folder.selling_since(), error);
  local::Settings on_any_port = settings_;
  on_any_port.port = on_any_port.rpc_port = 0;
  ABSL_ASSIGN_OR_RETURN(plan_, local::Plan::Make(on_any_port, folder));
  ABSL_ASSIGN_OR_RETURN(config_, config::Section::Load(plan_->config_files()));
  return absl::OkStatus();
}

std::optional<std::string> Installation::GasAddress() const {
  const config::Section payment = config().Child("payment");
  const fs::path made_here = scratch_ / "keys/gas.key";
  std::error_code error;
  const bool is_stand_in =
      !payment.Has("gas_key_env") && !fs::is_symlink(made_here, error) &&
      fs::equivalent(payment.Path("gas_key_file").value_or(""), made_here, error);
  const std::string* address = plan_->description()["gasAddress"].AsString();
  return address == nullptr || is_stand_in ? std::nullopt : std::optional(*address);
}

absl::StatusOr<Installation::Trial> Installation::Start(std::string_view service, Base base,
                                                        const json::Value& config) const {
  std::vector<fs::path> layers;
  if (base == Base::kInstallation) layers = plan_->config_files();
  layers.push_back(scratch_ / absl::StrCat(service, ".yaml"));
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(layers.back(), json::Write(config)));
  ABSL_ASSIGN_OR_RETURN(local::LogFile log,
                        local::LogFile::Open(scratch_ / "logs" / absl::StrCat(service, ".log")));
  process::Command command = {.argv = {files::ProgramFolder() / absl::StrCat("tollbox-", service)},
                              .environment = process::CurrentEnvironment(),
                              .working_directory = scratch_ / "run",
                              .descriptors = {{STDERR_FILENO, log.fd()}},
                              .parent_death_signal = SIGTERM};
  for (const fs::path& layer : layers) command.argv.insert(command.argv.end(), {"--config", layer});
  ABSL_ASSIGN_OR_RETURN(process::Child child, process::Child::Start(command));
  return Trial{std::move(child), std::move(log)};
}

}  // namespace tollbox::cli::doctor
