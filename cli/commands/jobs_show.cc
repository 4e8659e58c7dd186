#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cli/admin_connection.h"
#include "cli/history/describe.h"
#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

// One transaction may pay for many jobs, and callers may reuse a request id.
constexpr int kMaxStories = 20;

class Show final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {
        {"ID", "", &id_, "A job id, a request id, a proofHash or a transaction's hash"}};
    connection_.AddOptions(options);
    return {"jobs show", "Tell a job's whole story", options,
            "  tollbox jobs show \"$JOB_ID\"\n  tollbox jobs show \"$TRANSACTION_HASH\" --json"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const history::v1::SearchJobsResponse found, Find());
    json::Array stories;
    std::vector<std::string> told;
    for (const history::v1::JobSummary& job : found.jobs()) {
      history::v1::GetStoryRequest request;
      request.set_proof_hash(job.proof_hash());
      ABSL_ASSIGN_OR_RETURN(const auto story,
                            connection_.Call<history::v1::GetStoryResponse>(request));
      told.push_back(TellStory(stories.emplace_back(StoryFields(story))));
    }
    const bool more = !found.next_page_token().empty();
    console.Result(json::Object{{"jobs", std::move(stories)}, {"more", more}},
                   absl::StrJoin(told, "\n"));
    if (more) console.Note("There are more: tollbox jobs --id " + ShellQuote(id_));
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<history::v1::SearchJobsResponse> Find() {
    history::v1::SearchJobsRequest request;
    request.set_id(text::ToValidUtf8(absl::StripAsciiWhitespace(id_)));
    request.set_page_size(kMaxStories);
    if (request.id().empty()) {
      return absl::InvalidArgumentError(
          "give a job id, a request id, a proofHash or a transaction's hash");
    }
    ABSL_ASSIGN_OR_RETURN(auto found, connection_.Call<history::v1::SearchJobsResponse>(request));
    if (!found.jobs().empty()) return found;
    return absl::NotFoundError(
        absl::StrCat("no job goes by ", text::Quote(id_),
                     "; a request that was invalid or unpaid is only in the gateway's log"));
  }

  AdminConnection connection_;
  std::string id_;
};

}  // namespace

std::unique_ptr<Command> MakeJobsShowCommand() { return std::make_unique<Show>(); }

}  // namespace tollbox::cli
