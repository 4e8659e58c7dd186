#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/doctor/executor.h"
#include "cli/framework/format.h"

namespace tollbox::cli {
namespace {

using executor::v1::ImageState;

constexpr absl::Duration kImagePollInterval = absl::Milliseconds(200);

constexpr char kImagesExamples[] = R"(  tollbox images
  tollbox images --build data --build dev
  tollbox images --config team/tollbox.yaml --data team/data --build app)";

// Only its data folder is used.
struct StackOnThisMachine : Endpoint {
  StackOnThisMachine() : Endpoint("TOLLBOX_URL") {}
  using Endpoint::DataOption;
};

class Images final : public Command {
 public:
  Usage Describe() override {
    return {"images",
            "List the sandbox images and their states, or build some before their first job",
            {{"--build", "NAME", &wanted_, "Build this one first, unless it is ready"},
             {"--config", "FILE", &config_, "As for `tollbox up` [the running stack's]"},
             stack_.DataOption()},
            kImagesExamples};
  }

  absl::Status Run(Console& console) override {
    console.Doing("Asking the executor");
    ABSL_ASSIGN_OR_RETURN(const auto installation,
                          doctor::Installation::Open(config_, stack_.DataFolder()));
    ABSL_ASSIGN_OR_RETURN(const auto executor,
                          doctor::LocalExecutor::ReachForImages(*installation));
    for (const std::string& name : wanted_) ABSL_RETURN_IF_ERROR(executor->BuildImage(name));
    ABSL_ASSIGN_OR_RETURN(const std::vector<ImageState> images, AwaitBuilds(*executor, console));
    Show(images, console);
    for (const ImageState& image : images) {
      if (!IsWanted(image) || image.stage() == executor::v1::IMAGE_STAGE_READY) continue;
      return absl::FailedPreconditionError(
          absl::StrCat(image.name(), " could not be built: ", image.problem()));
    }
    return absl::OkStatus();
  }

 private:
  bool IsWanted(const ImageState& image) const {
    return std::ranges::contains(wanted_, image.name());
  }

  // The executor gives up on a build that takes too long, so this ends.
  absl::StatusOr<std::vector<ImageState>> AwaitBuilds(const doctor::LocalExecutor& executor,
                                                      Console& console) const {
    for (std::string shown;; absl::SleepFor(kImagePollInterval)) {
      ABSL_ASSIGN_OR_RETURN(const auto offer, executor.Describe());
      const auto building = std::ranges::find_if(offer.images(), [&](const ImageState& image) {
        return IsWanted(image) && image.stage() == executor::v1::IMAGE_STAGE_BUILDING;
      });
      if (building == offer.images().end())
        return std::vector<ImageState>(offer.images().begin(), offer.images().end());
      const std::string step = absl::StrCat(building->name(), ": ", building->progress());
      if (std::exchange(shown, step) != step) console.Note(step);
      console.Doing(absl::StrCat("Building ", building->name()));
    }
  }

  static void Show(const std::vector<ImageState>& images, Console& console) {
    json::Array described;
    std::vector<std::vector<std::string>> rows = {{"NAME", "STATE", "DETAIL"}};
    for (const ImageState& image : images) {
      const std::string state = EnumWord(ImageStage_Name(image.stage()), "IMAGE_STAGE_");
      described.emplace_back(json::Object{{"name", image.name()},
                                          {"state", state},
                                          {"digest", TextOrNull(image.digest())},
                                          {"progress", TextOrNull(image.progress())},
                                          {"problem", TextOrNull(image.problem())}});
      // Each state has at most one of these.
      rows.push_back(
          {image.name(), state, absl::StrCat(image.digest(), image.progress(), image.problem())});
    }
    console.Result(json::Object{{"images", std::move(described)}}, FormatTable(rows));
  }

  StackOnThisMachine stack_;
  std::optional<std::string> config_;
  std::vector<std::string> wanted_;
};

}  // namespace

void AddImages(Commands& all) { AddCommands<Images>(all); }

}  // namespace tollbox::cli
