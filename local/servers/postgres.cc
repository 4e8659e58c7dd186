#include "local/servers/postgres.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <libpq-fe.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "common/files/files.h"
#include "local/supervisor/data_folder.h"

namespace tollbox::local {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<process::Command> Tool(std::string_view name, const fs::path& cluster) {
  const fs::path link = files::ProgramFolder().parent_path() / "libexec/postgres";
  std::error_code error;
  const fs::path prefix = fs::canonical(link, error);
  if (error) return absl::ErrnoToStatus(error.value(), "PostgreSQL is not at " + link.string());
  // GMT is the one zone that it knows without files, which an installed tree does not have.
  return process::Command{
      .argv = {prefix / "bin" / name, "-D", cluster},
      .environment = {"LC_ALL=C", "TZ=GMT"},
      .working_directory = "/",
      .own_session = true,
      .parent_death_signal = SIGKILL,
      .unprivileged = process::Unprivileged{.reachable = {prefix, prefix / "lib", cluster}}};
}

// A file that only the processes we hand it to can read.
absl::StatusOr<UniqueFd> MemoryFile(std::string_view content) {
  UniqueFd file(memfd_create("tollbox", MFD_CLOEXEC));
  if (file.valid() && write(file.get(), content.data(), content.size()) == std::ssize(content)) {
    return file;
  }
  return absl::ErrnoToStatus(errno, "cannot make a file in memory");
}

absl::Status RunInitdb(const Postgres& server, const fs::path& cluster) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd password, MemoryFile(server.password));
  ABSL_ASSIGN_OR_RETURN(const UniqueFd errors, MemoryFile(""));
  ABSL_ASSIGN_OR_RETURN(process::Command command, Tool("initdb", cluster));
  command.argv.insert(command.argv.end(),
                      {"--username=tollbox", "--pwfile=/proc/self/fd/3", "--auth=scram-sha-256",
                       "--encoding=UTF8", "--no-locale"});
  if (server.disposable) command.argv.emplace_back("--no-sync");
  command.descriptors = {{STDERR_FILENO, errors.get()}, {3, password.get()}};
  ABSL_ASSIGN_OR_RETURN(process::Child initdb, process::Child::Start(command));
  const process::Exit exit = initdb.Wait();
  if (exit.ok()) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("initdb ended with ", exit.ToString(), ": ",
                   files::Read(absl::StrCat("/proc/self/fd/", errors.get())).value_or("")));
}

// Works under another name, so that a crash leaves no half-made cluster.
absl::Status CreateCluster(const Postgres& server) {
  const fs::path draft = server.cluster.string() + ".new";
  std::error_code error;
  fs::remove_all(draft, error);
  ABSL_RETURN_IF_ERROR(MakePrivateFolder(draft));
  if (process::IsRoot() && lchown(draft.c_str(), process::kNobody, process::kNobody) != 0) {
    return absl::ErrnoToStatus(errno, "cannot give the user nobody " + draft.string());
  }
  ABSL_RETURN_IF_ERROR(RunInitdb(server, draft));
  fs::rename(draft, server.cluster, error);
  return absl::ErrnoToStatus(error.value(), "cannot make " + server.cluster.string());
}

absl::StatusOr<process::Command> Prepare(const Postgres& server) {
  std::error_code error;
  if (!fs::exists(server.cluster, error)) ABSL_RETURN_IF_ERROR(CreateCluster(server));
  ABSL_ASSIGN_OR_RETURN(process::Command command, Tool("postgres", server.cluster));
  command.argv.insert(command.argv.end(),
                      {absl::StrCat("--port=", server.port), "--listen_addresses=127.0.0.1",
                       "--unix_socket_directories=", "--max_connections=200"});
  if (server.disposable) command.argv.emplace_back("--fsync=off");
  return command;
}

}  // namespace

std::string Postgres::Url() const {
  return absl::StrCat("postgresql://tollbox:", password, "@127.0.0.1:", port,
                      "/postgres?sslmode=disable");
}

Program Postgres::AsProgram() const {
  return {.name = "postgres",
          .prepare = [server = *this] { return Prepare(server); },
          .probe =
              [url = Url() + "&connect_timeout=2"] {
                return PQping(url.c_str()) == PQPING_OK
                           ? absl::OkStatus()
                           : absl::UnavailableError("it takes no connections");
              },
          // PostgreSQL's "fast" and "immediate" shutdowns. Both also end its helper processes.
          .stop_signal = SIGINT,
          .orphan_signal = SIGQUIT};
}

}  // namespace tollbox::local
