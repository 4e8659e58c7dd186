#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/executor.h"
#include "cli/framework/format.h"
#include "tollbox/executor/v1/executor.pb.h"

namespace tollbox::cli::doctor {
namespace {

namespace v1 = executor::v1;

struct Sandboxes {
  v1::DescribeSandboxesResponse offer;
  std::string metrics;
};

std::string DefaultLauncher(const Installation& installation) {
  const bool selling = installation.settings().mode == local::Mode::kSelling;
  return installation.config()
      .Child("executor")
      .Text("launcher", selling ? "gvisor" : "namespaces");
}

// Only what bears on launchers: the rest of the operator's section could start building images.
json::Value TrialConfig(const Installation& installation) {
  const config::Section own = installation.config().Child("executor");
  json::Value executor = json::Object{{"launcher", DefaultLauncher(installation)},
                                      {"zygote", own.Flag("zygote", true)}};
  if (const auto runsc = own.Path("runsc")) executor.Set("runsc", runsc->string());
  for (const char* key : {"sandbox_uid", "selling_since", "allow_old_runsc"}) {
    if (own.Has(key)) executor.Set(key, own.Text(key, ""));
  }
  json::Value config = json::Object{{"executor", executor}};
  if (installation.settings().mode == local::Mode::kSelling) {
    const config::Section payment = installation.config().Child("payment");
    config.Set("payment", json::Object{{"pay_to", payment.Text("pay_to", "")},
                                       {"network", installation.settings().network}});
  }
  return config;
}

absl::StatusOr<Sandboxes> Find(const Installation& installation) {
  ABSL_ASSIGN_OR_RETURN(
      const auto executor,
      LocalExecutor::Reach(installation, Installation::Base::kNothing, TrialConfig(installation)));
  Sandboxes found;
  ABSL_ASSIGN_OR_RETURN(found.offer, executor->Describe());
  ABSL_ASSIGN_OR_RETURN(found.metrics, executor->Metrics());
  return found;
}

void JudgeCgroups(std::string_view metrics, bool required, Report& report) {
  for (const char* version : {"1", "2"}) {
    if (!metrics.contains(absl::StrCat("\ntollbox_executor_cgroup_version ", version))) continue;
    return report.Pass("cgroups", absl::StrCat("v", version, " caps each job's memory"));
  }
  constexpr std::string_view kCure =
      "On cgroups v1, run as root. On v2, use a unit with Delegate=yes, as from `tollbox init`, or "
      "log in as this user, not through su or sudo, where `systemctl --user` works.";
  if (!required) return report.Warn("cgroups", "none, so a job's memory has no true cap", kCure);
  report.Fail("cgroups", "none can be made from here, and this mode needs them",
              absl::StrCat(kCure, " To go without, set executor.require_cgroups: false."));
}

void JudgeLauncher(const v1::LauncherState& launcher, bool is_default, Report& report) {
  if (launcher.available()) {
    report.Pass(launcher.name(),
                is_default ? "ran a test job, and is the default" : "ran a test job");
  } else if (is_default) {
    report.Fail(launcher.name(), "a test job did not run", launcher.problem());
  } else if (launcher.name() == "gvisor") {
    report.Warn(launcher.name(), "a test job did not run, so sandbox.run is refused",
                launcher.problem());
  } else if (launcher.name() == "zygote") {
    report.Warn(launcher.name(), "a test job did not run, so the Python route is slower",
                launcher.problem());
  }
}

}  // namespace

void CheckSandboxes(const Installation& installation, Report& report) {
  const absl::StatusOr<Sandboxes> found = Find(installation);
  if (!found.ok()) {
    return report.Fail(DefaultLauncher(installation), "a test job did not run",
                       found.status().message());
  }
  JudgeCgroups(found->metrics,
               installation.config().Child("executor").Flag("require_cgroups", true), report);
  for (const v1::LauncherState& launcher : found->offer.launchers()) {
    JudgeLauncher(launcher, launcher.name() == found->offer.default_launcher(), report);
  }
}

void CheckImages(const Installation& installation, Report& report) {
  const auto executor = LocalExecutor::ReachForImages(installation);
  // The checks of the config and the launchers say why.
  if (!executor.ok()) return;
  const absl::StatusOr<v1::DescribeSandboxesResponse> offer = (*executor)->Describe();
  if (!offer.ok()) return;
  std::vector<std::string> states;
  for (const v1::ImageState& image : offer->images()) {
    states.push_back(absl::StrCat(image.name(), " is ",
                                  EnumWord(v1::ImageStage_Name(image.stage()), "IMAGE_STAGE_")));
    if (image.stage() != v1::IMAGE_STAGE_FAILED) continue;
    report.Fail("images", absl::StrCat(image.name(), " could not be built: ", image.problem()),
                absl::StrCat("Correct that, and run `tollbox images --build ", image.name(), "`."));
  }
  if (!std::ranges::contains(offer->images(), v1::IMAGE_STAGE_FAILED, &v1::ImageState::stage))
    report.Pass("images", absl::StrJoin(states, ", "));
}

}  // namespace tollbox::cli::doctor
