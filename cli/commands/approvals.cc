#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/framework/format.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::cli {
namespace {

json::Value DescribeApproval(const iam::v1::Approval& approval) {
  const iam::v1::ApprovalRequest& request = approval.request();
  return json::Object{
      {"approvalId", approval.id()},
      {"state", EnumWord(iam::v1::ApprovalState_Name(approval.state()), "APPROVAL_STATE_")},
      {"grant", request.grant()},
      {"keyId", TextOrNull(request.key_id())},
      {"operation", request.operation()},
      {"args", json::Parse(request.arguments_json()).value_or(request.arguments_json())},
      {"dryRun", request.dry_run()},
      {"price", evm::FormatDollars(request.amount())},
      {"rule", request.rule()},
      {"note", approval.note()},
      {"createdAt", FormatTime(request.create_time())},
      {"expiresAt", FormatTime(approval.expire_time())},
  };
}

// The arguments are shown whole, and as JSON, so that none can pass for a line of ours.
std::string Paragraph(const json::Value& approval) {
  const auto text = [&](std::string_view name) { return approval[name].Text(); };
  return absl::StrCat(text("approvalId"), "  ", text("state"), ", until ", text("expiresAt"), "\n",
                      text("grant"), " asks for ", text("operation"),
                      approval["dryRun"] == true ? " as a dry run" : "", " at $", text("price"),
                      ", held by ", text("rule"), "\n", json::WritePretty(approval["args"]), "\n");
}

class ListApprovals final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {{"--all", "", &all_, "Also those decided, used or expired"}};
    return {"approvals list", "Show the requests that wait for a decision", options,
            "  tollbox approvals list", "List, approve and deny requests that need approval"};
  }

  absl::Status Run(Console& console) override {
    json::Array approvals;
    std::string text;
    iam::v1::ListApprovalsRequest request;
    request.set_show_decided(all_);
    do {
      ABSL_ASSIGN_OR_RETURN(const auto page, admin_.Call<iam::v1::ListApprovalsResponse>(request));
      for (const iam::v1::Approval& approval : page.approvals()) {
        absl::StrAppend(&text, text.empty() ? "" : "\n",
                        Paragraph(approvals.emplace_back(DescribeApproval(approval))));
      }
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    console.Result(json::Object{{"approvals", std::move(approvals)}},
                   text.empty() ? "No request is waiting." : text);
    return absl::OkStatus();
  }

 private:
  bool all_ = false;
};

class Decide final : public AdminCommand {
 public:
  explicit Decide(bool approve) : approve_(approve) {}

  Usage DescribeOwn() override {
    std::vector<Option> options = {{"ID", "", &id_, "The approval's id"},
                                   {"--note", "TEXT", &note_, "Words for the caller"}};
    const std::string name = approve_ ? "approvals approve" : "approvals deny";
    return {name,
            approve_ ? "Let the caller run that request, once"
                     : "Refuse a request, or take back an approval that is not yet used",
            options, absl::StrCat("  tollbox ", name, " apr_0123456789abcdef0123456789abcdef")};
  }

  absl::Status Run(Console& console) override {
    if (!id_) return absl::InvalidArgumentError("give an id from `tollbox approvals list`");
    iam::v1::DecideApprovalRequest request;
    request.set_approval_id(*id_);
    request.set_approve(approve_);
    request.set_note(note_.value_or(""));
    ABSL_ASSIGN_OR_RETURN(const auto reply, admin_.Call<iam::v1::DecideApprovalResponse>(request));
    const json::Value approval = DescribeApproval(reply.approval());
    console.Result(approval, Paragraph(approval));
    return absl::OkStatus();
  }

 private:
  const bool approve_;
  std::optional<std::string> id_, note_;
};

}  // namespace

void AddApprovals(Commands& all) {
  AddCommands<ListApprovals>(all);
  for (const bool approve : {true, false}) all.push_back(std::make_unique<Decide>(approve));
}

}  // namespace tollbox::cli
