#include "gateway/services/sandboxes.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "libs/text/text.h"
#include "operations/browser/browser.h"
#include "operations/sandbox/image_parts.h"

namespace tollbox::gateway {
namespace {

using executor::v1::DescribeSandboxesResponse;

constexpr absl::Duration kMemory = absl::Seconds(1);
// A missing launcher needs the operator, so there is no use in asking again at once.
constexpr absl::Duration kRepairTime = absl::Seconds(30);

std::optional<Problem> CheckImage(const DescribeSandboxesResponse& offer, std::string_view image) {
  std::vector<std::string_view> names;
  for (const executor::v1::ImageState& known : offer.images()) names.emplace_back(known.name());
  if (image.empty() || std::ranges::contains(names, image)) return std::nullopt;
  return MakeProblem(ProblemKind::kInvalid, "invalid_request",
                     absl::StrCat("image must be one of ", absl::StrJoin(names, ", "), ", not ",
                                  text::Quote(image), ". GET /images describes them."));
}

// Until an image is built its parts are unknown, and it is the executor that refuses.
std::optional<Problem> CheckParts(const DescribeSandboxesResponse& offer, std::string_view image,
                                  const job::v1::Command& command) {
  for (const executor::v1::ImageState& known : offer.images()) {
    if (known.name() != image || known.stage() != executor::v1::IMAGE_STAGE_READY) continue;
    const absl::Status whole =
        operations::CheckImageParts(image, {known.parts().begin(), known.parts().end()}, command);
    if (!whole.ok()) return MakeProblem(ProblemKind::kInvalid, "invalid_request", whole.message());
  }
  return std::nullopt;
}

std::optional<Problem> CheckLauncher(const DescribeSandboxesResponse& offer,
                                     std::string_view name) {
  std::string_view cure;
  for (const executor::v1::LauncherState& launcher : offer.launchers()) {
    if (launcher.name() != name) continue;
    if (launcher.available()) return std::nullopt;
    cure = launcher.problem();
  }
  return MakeProblem(
      ProblemKind::kUnavailable, "unavailable",
      absl::StrCat("This job needs the ", name, " launcher, which does not work here. ", cure),
      kRepairTime);
}

// A URL can carry data out as well as a command can.
std::optional<Problem> CheckFetch(const job::v1::Caller& caller, const job::v1::Job& job) {
  const bool fetches = job.operation() == "http_get" && !job.dry_run();
  if (!fetches || caller.network() != job::v1::NETWORK_PERMISSION_DENIED) return std::nullopt;
  return NoNetwork("fetch nothing");
}

}  // namespace

Problem NoNetwork(std::string_view consequence) {
  Problem problem = MakeProblem(ProblemKind::kDenied, "denied",
                                absl::StrCat("This key has no network, so it can ", consequence,
                                             ". Ask for a key that has."));
  problem.set_fields_json(R"({"rule":"network","iamApproved":false})");
  return problem;
}

Task<Answer<Sandboxes::Description>> Sandboxes::Describe(job::v1::Caller caller) const {
  if (Description known = Recall(caller.key_id())) co_return known;
  executor::v1::DescribeSandboxesRequest request;
  *request.mutable_caller() = caller;
  auto response = co_await executor_.Ask<DescribeSandboxesResponse>(request);
  CO_RETURN_IF_REFUSED(response);
  Description description = std::make_shared<DescribeSandboxesResponse>(*std::move(response));
  Remember(caller.key_id(), description);
  co_return description;
}

Task<Outlook> Sandboxes::OutlookFor(const job::v1::Caller& caller, const job::v1::Job& job) const {
  if (!job.has_command()) co_return {.obstacle = CheckFetch(caller, job)};
  if (std::optional<Problem> refusal = co_await CheckPage(caller, job))
    co_return {.obstacle = std::move(refusal)};
  const Answer<Description> described = co_await Describe(caller);
  if (!described) co_return {.obstacle = described.error()};
  const DescribeSandboxesResponse& offer = **described;
  const job::v1::Command& command = job.command();
  const std::string launcher = command.require_gvisor() ? "gvisor" : offer.default_launcher();
  co_return {.obstacle = CheckImage(offer, command.image())
                             .or_else([&] { return CheckParts(offer, command.image(), command); })
                             .or_else([&] { return CheckLauncher(offer, launcher); }),
             .network = offer.network() && !command.forbid_network()};
}

Task<std::optional<Problem>> Sandboxes::CheckPage(const job::v1::Caller& caller,
                                                  const job::v1::Job& job) const {
  const std::optional<operations::WebUrl> url = operations::BrowserUrlOf(job);
  if (!url) co_return std::nullopt;
  if (caller.network() == job::v1::NETWORK_PERMISSION_DENIED) co_return NoNetwork("open no url");
  executor::v1::DescribeSandboxesRequest request;
  *request.mutable_caller() = caller;
  request.set_destination(url->host.contains(':') ? absl::StrCat("[", url->host, "]:", url->port)
                                                  : absl::StrCat(url->host, ":", url->port));
  const auto offer = co_await executor_.Ask<DescribeSandboxesResponse>(request);
  if (!offer) co_return offer.error();
  if (offer->network() && offer->destination_refusal().empty()) co_return std::nullopt;
  co_return MakeProblem(
      ProblemKind::kInvalid, "invalid_request",
      absl::StrCat("url cannot be opened. ",
                   offer->network() ? offer->destination_refusal()
                                    : "This server gives you no network. Send the page as html, or "
                                      "ask the operator to list its host in executor.network."));
}

Task<std::optional<Problem>> Sandboxes::CheckInImage(const job::v1::Caller& caller,
                                                     const job::v1::Job& job,
                                                     std::string image) const {
  // The default one has every part that a session uses.
  if (!job.has_command() || image.empty() || image == "default") co_return std::nullopt;
  const Answer<Description> offer = co_await Describe(caller);
  if (!offer) co_return std::nullopt;
  co_return CheckParts(**offer, image, job.command());
}

Sandboxes::Description Sandboxes::Recall(const std::string& key_id) const {
  const absl::MutexLock lock(mutex_);
  const auto found = remembered_.find(key_id);
  const bool fresh = found != remembered_.end() && found->second.until > absl::Now();
  return fresh ? found->second.description : nullptr;
}

void Sandboxes::Remember(const std::string& key_id, Description description) const {
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(mutex_);
  std::erase_if(remembered_, [&](const auto& entry) { return entry.second.until <= now; });
  remembered_[key_id] = {std::move(description), now + kMemory};
}

}  // namespace tollbox::gateway
