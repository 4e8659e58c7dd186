// Runs a command, such as a test program, with a PostgreSQL that is thrown away afterwards.

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_format.h>

#include <cstdlib>
#include <span>

#include "local/servers/servers.h"
#include "local/supervisor/data_folder.h"
#include "local/supervisor/supervisor.h"

namespace tollbox::local {
namespace {

namespace fs = std::filesystem;

// As `env` and `timeout` report a failure of their own.
constexpr int kOwnFailure = 125;

void Complain(std::string_view message) { absl::FPrintF(stderr, "with-postgres: %s\n", message); }

absl::StatusOr<process::Child> StartCommand(std::span<char*> words, const std::string& url) {
  setenv("TOLLBOX_TEST_DATABASE_URL", url.c_str(), /*overwrite=*/1);
  // env searches the PATH.
  process::Command command = {.argv = {"/usr/bin/env"},
                              .environment = process::CurrentEnvironment(),
                              .descriptors = {{0, 0}, {1, 1}, {2, 2}},
                              .parent_death_signal = SIGKILL};
  command.argv.insert(command.argv.end(), words.begin(), words.end());
  return process::Child::Start(command);
}

absl::StatusOr<int> Run(std::span<char*> words) {
  const fs::path folder = fs::temp_directory_path() / ("tollbox-postgres-" + RandomToken());
  ABSL_RETURN_IF_ERROR(MakePrivateFolder(folder));
  const absl::Cleanup remove_folder = [&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };
  ABSL_ASSIGN_OR_RETURN(const Port port, Port::Reserve());
  const Postgres postgres = {.cluster = fs::absolute(folder / "cluster"),
                             .port = port.number(),
                             .password = RandomToken(),
                             .disposable = true};
  Supervisor supervisor({.logs = folder, .say = Complain});
  supervisor.Add(postgres.AsProgram());
  ABSL_RETURN_IF_ERROR(supervisor.Start());

  ABSL_ASSIGN_OR_RETURN(process::Child child, StartCommand(words, postgres.Url()));
  const absl::Status status =
      supervisor.RunUntil([&] { return child.WaitFor(absl::ZeroDuration()).has_value(); });
  child.Signal(SIGTERM);
  if (const auto exit = child.WaitFor(absl::Seconds(30))) return exit->code;
  return status;
}

}  // namespace
}  // namespace tollbox::local

int main(int argc, char** argv) {
  if (argc < 2 || argv[1][0] == '-') {
    absl::FPrintF(stderr,
                  "Usage: with-postgres COMMAND [ARGUMENT...]\n"
                  "Runs COMMAND with TOLLBOX_TEST_DATABASE_URL set to a throw-away PostgreSQL.\n");
    return tollbox::local::kOwnFailure;
  }
  const absl::StatusOr<int> code = tollbox::local::Run({argv + 1, argv + argc});
  if (!code.ok()) tollbox::local::Complain(code.status().message());
  return code.value_or(tollbox::local::kOwnFailure);
}
