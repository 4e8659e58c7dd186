#include "local/stack/stack.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "common/files/files.h"
#include "common/http_client/http_client.h"
#include "libs/json/json.h"

namespace tollbox::local {
namespace {

// False also if the executor does not answer, since a dead one has none.
bool HasSessions(std::string_view metrics_url) {
  const absl::StatusOr<http_client::Response> reply =
      http_client::Send({.url = std::string(metrics_url), .timeout = absl::Seconds(3)});
  return reply.ok() && !reply->body.contains("\ntollbox_executor_sessions 0\n");
}

}  // namespace

Stack::Stack(Settings settings, DataFolder folder, Plan plan, const Say& say)
    : settings_(std::move(settings)),
      folder_(std::move(folder)),
      plan_(std::move(plan)),
      say_(say),
      supervisor_({.logs = folder_.logs(), .say = say}) {
  // A stack that was killed leaves its file behind.
  Unpublish();
  if (plan_.chain()) {
    supervisor_.Add(plan_.chain()->AsProgram(std::bind_front(&Stack::UseChain, this)));
  }
  if (plan_.postgres()) supervisor_.Add(plan_.postgres()->AsProgram());
  for (const std::string_view service : kServices) supervisor_.Add(Service(service));
  if (plan_.prometheus()) {
    supervisor_.Add(plan_.prometheus()->AsProgram(description()["metricsUrls"]));
  }
}

Stack::~Stack() { Unpublish(); }

absl::StatusOr<std::unique_ptr<Stack>> Stack::Start(const Flags& flags, const Say& say) {
  ABSL_ASSIGN_OR_RETURN(Settings settings, Settings::Read(flags));
  ABSL_ASSIGN_OR_RETURN(DataFolder folder, DataFolder::Open(flags.data));
  ABSL_ASSIGN_OR_RETURN(Plan plan, Plan::Make(settings, folder));
  say(absl::StrCat("Starting in ", ModeName(settings.mode), " mode, with data in ",
                   folder.path().string()));
  if (settings.mode == Mode::kLocal && plan.exposed()) {
    say("WARNING: gateway.listen is open to other machines, and local mode takes test money from "
        "a well-known key. Whoever reaches the port can run code for free.");
  }
  std::unique_ptr<Stack> stack(
      new Stack(std::move(settings), std::move(folder), std::move(plan), say));
  ABSL_RETURN_IF_ERROR(stack->supervisor_.Start());
  ABSL_RETURN_IF_ERROR(stack->plan_.RecordOpening(stack->folder_));
  stack->supervisor_.RelayWarnings();
  return stack;
}

Program Stack::Service(std::string_view name) const {
  process::Command command = {.argv = {files::ProgramFolder() / absl::StrCat("tollbox-", name)},
                              // The operator's file may name secrets there.
                              .environment = process::CurrentEnvironment(),
                              .working_directory = folder_.run()};
  for (const auto& file : plan_.config_files()) {
    command.argv.insert(command.argv.end(), {"--config", file});
  }
  Program program = {.name = std::string(name),
                     .prepare = [command] { return command; },
                     .drain_time = plan_.drain_time(name),
                     .hurry_signal = SIGINT};
  // By its turn it has had its `drain_sessions`, and no gateway is left to take its sessions.
  program.always_hurried = name == "executor";
  if (std::ranges::contains(kServicesWithDatabase, name)) program.needs.emplace_back("postgres");
  if (name == "payment") program.needs.emplace_back("anvil");
  if (name == "gateway") {
    program.probe =
        std::bind_front(CheckReady, absl::StrCat(description()["gatewayUrl"].Text(), "/readyz"));
  }
  return program;
}

absl::Status Stack::UseChain(const Chain::Instance& instance) {
  if (instance.replaces_another) {
    say_(
        "The local chain did not stop cleanly, so this is a new one. Balances start afresh, and "
        "payments that had not settled are abandoned. Receipts and results are kept.");
    // It must not take the new chain for the old one, even for a moment.
    supervisor_.Restart("payment");
  }
  return plan_.SetChainInstance(instance.id);
}

absl::Status Stack::Serve(absl::FunctionRef<void()> announce) {
  ABSL_RETURN_IF_ERROR(Publish());
  announce();
  std::map<std::string, pid_t> published = supervisor_.pids();
  const absl::Status status = supervisor_.RunUntil([&] {
    // A full disk is no reason to stop serving. The next round tries again.
    if (published != supervisor_.pids() && Publish().ok()) published = supervisor_.pids();
    return false;
  });
  say_("Stopping once open calls have finished. Press Ctrl-C again to cut them short.");
  if (absl::IsCancelled(status)) DrainSessions();
  return status;
}

// A session is reached through the gateway and paid for through the rest, so they all stay up.
void Stack::DrainSessions() {
  const std::string_view metrics_url = description()["metricsUrls"]["executor"].Text();
  const absl::Time deadline = absl::Now() + plan_.drain_sessions();
  const auto is_drained = [&] { return absl::Now() >= deadline || !HasSessions(metrics_url); };
  if (is_drained()) return;
  say_(absl::StrCat("Serving open sessions for up to ",
                    absl::FormatDuration(plan_.drain_sessions()), " first."));
  supervisor_.RunUntil(is_drained).IgnoreError();
}

absl::Status Stack::Publish() const {
  json::Value pids;
  for (const auto& [name, pid] : supervisor_.pids()) pids.Set(name, pid);
  json::Value content = description();
  if (settings_.config) content.Set("configFile", settings_.config->string());
  content.Set("pids", std::move(pids));
  return files::WriteAtomically(folder_.path() / "local.json", json::WritePretty(content) + "\n");
}

void Stack::Unpublish() const {
  std::error_code ignored;
  std::filesystem::remove(folder_.path() / "local.json", ignored);
}

}  // namespace tollbox::local
