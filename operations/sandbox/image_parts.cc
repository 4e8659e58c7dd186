#include "operations/sandbox/image_parts.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "libs/text/text.h"

namespace tollbox::operations {
namespace {

// Only a status's code and message cross gRPC, so this is what marks one as being about an image.
constexpr std::string_view kAboutImage = "The sandbox image ";
constexpr absl::Duration kImageBuildPause = absl::Seconds(10);
constexpr absl::Duration kImageRepairPause = absl::Minutes(1);

struct ImageNeeds {
  std::string_view purpose;
  std::vector<std::string_view> parts;
};

ImageNeeds ImageNeedsOf(const job::v1::Command& command) {
  if (command.has_cell()) {
    const job::v1::Runtime language = command.cell().language();
    if (language == job::v1::RUNTIME_PYTHON) return {"a Python cell", {"python>=3.11", "IPython"}};
    if (language == job::v1::RUNTIME_BASH) return {"a bash cell", {"python>=3.11", "bash"}};
    return {"a JavaScript or TypeScript cell", {"node"}};
  }
  switch (command.runtime()) {
    case job::v1::RUNTIME_PYTHON:
    case job::v1::RUNTIME_PYTHON_ROUTE:
      return {"Python code", {"python3"}};
    case job::v1::RUNTIME_NODE:
      return {"Node code", {"node"}};
    case job::v1::RUNTIME_BROWSER:
      return {"the browser", {"node", "chromium", "playwright-core"}};
    default:
      break;
  }
  // Under sandbox.run the words are the caller's own. Otherwise we start Python for the MCP client.
  const bool is_client =
      !command.require_gvisor() && !command.argv().empty() && command.argv(0) == "/usr/bin/python3";
  if (is_client) return {"the MCP client", {"python3", "mcp"}};
  return {};
}

}  // namespace

absl::Status CheckImageParts(std::string_view image, const std::vector<std::string>& parts,
                             const job::v1::Command& command) {
  const ImageNeeds needs = ImageNeedsOf(command);
  for (const std::string_view part : needs.parts) {
    if (std::ranges::contains(parts, part)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("The image ", text::Quote(image), " has no ", part, ", which ", needs.purpose,
                     " needs. Use an image that has it: GET /images lists the parts of each."));
  }
  return absl::OkStatus();
}

absl::Status ImageBuilding(std::string_view image, std::string_view progress) {
  return absl::ResourceExhaustedError(
      absl::StrCat(kAboutImage, text::Quote(image), " is being built, which happens only once. ",
                   progress, ". Try again shortly: GET /images shows its state."));
}

absl::Status ImageFailed(std::string_view image) {
  return absl::UnavailableError(
      absl::StrCat(kAboutImage, text::Quote(image),
                   " could not be built. `tollbox doctor` tells the operator why."));
}

std::optional<Problem> ImageProblem(const absl::Status& error) {
  if (!error.message().starts_with(kAboutImage)) return std::nullopt;
  const bool building = absl::IsResourceExhausted(error);
  return MakeProblem(ProblemKind::kUnavailable, building ? "image_building" : "unavailable",
                     error.message(), building ? kImageBuildPause : kImageRepairPause);
}

}  // namespace tollbox::operations
