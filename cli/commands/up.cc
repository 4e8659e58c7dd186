#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "cli/commands/commands.h"
#include "cli/setup/welcome.h"
#include "common/files/files.h"
#include "local/stack/stack.h"
#include "local/supervisor/delegation.h"

namespace tollbox::cli {
namespace {

constexpr char kUpExamples[] = R"(  tollbox up
  tollbox up --port 9000 --data /tmp/second
  tollbox up --config tollbox.yaml --policy policy.json)";

class Up final : public Command {
 public:
  Usage Describe() override {
    return {"up",
            "Run Tollbox on this machine, until Ctrl-C",
            {{"--port", "N", &port_, "The HTTP port, or 0 for any free one [8402]"},
             {"--data", "DIR", &data_, "Where keys, the database and logs are kept"},
             {"--config", "FILE", &config_, "YAML that overrides the defaults, and sets the mode"},
             {"--policy", "FILE", &policy_, "What callers may run [all is allowed]"},
             {"--monitor", "", &monitor_, "Also run Prometheus, with graphs and alerts"}},
            kUpExamples};
  }

  absl::Status Run(Console& console) override {
    // A reader that goes away, such as `head`, must not take the stack with it.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    local::StepAsideInCgroup(getpid(), files::Read("/proc/self/cgroup").value_or(""));
    console.Doing("Starting");
    const absl::Status status = Serve(console);
    if (!absl::IsCancelled(status)) return status;
    console.Note("==> Stopped");
    return absl::OkStatus();
  }

 private:
  absl::Status Serve(Console& console) const {
    const local::Say say = [&](std::string_view text) { console.Note(absl::StrCat("==> ", text)); };
    const local::Flags flags = {
        .port = port_, .data = data_, .config = config_, .policy = policy_, .monitor = monitor_};
    // Declared first, so that the stack stops, and ends the call, before this waits for it.
    std::future<std::string> first_call;
    ABSL_ASSIGN_OR_RETURN(const auto stack, local::Stack::Start(flags, say));

    if (stack->settings().mode == local::Mode::kLocal && stack->settings().first_call) {
      first_call = std::async(std::launch::async, MakeFirstCall, stack->description());
      ABSL_RETURN_IF_ERROR(stack->RunUntil([&] {
        return first_call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      }));
      say(first_call.get());
    }
    console.EndProgress();
    const json::Value& about = stack->description();
    const std::filesystem::path& folder = stack->folder().path();
    return stack->Serve([&] {
      console.Result(json::Object{{"mode", about["mode"]},
                                  {"gatewayUrl", about["gatewayUrl"]},
                                  {"localJson", (folder / "local.json").string()}},
                     Welcome(about, folder));
    });
  }

  std::optional<int> port_;
  std::string data_ = "./data";
  std::optional<std::string> config_, policy_;
  bool monitor_ = false;
};

}  // namespace

void AddUp(Commands& all) { AddCommands<Up>(all); }

}  // namespace tollbox::cli
