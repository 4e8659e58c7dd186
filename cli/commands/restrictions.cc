#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/framework/format.h"
#include "tollbox/incident/v1/incident.pb.h"

namespace tollbox::cli {
namespace {

constexpr std::string_view kEverything = "everything";
constexpr char kWallet[] = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";
constexpr char kPayerHelp[] = "A wallet's address, or card:DIGEST, as `tollbox jobs` shows it";
constexpr char kReasonHelp[] = "A note for operators, which callers never see";

std::string_view NameOf(std::string_view operation) {
  return operation.empty() ? kEverything : operation;
}

json::Array DescribeAll(const auto& restrictions, std::string_view subject) {
  json::Array described;
  for (const incident::v1::Restriction& one : restrictions) {
    json::Value fields;
    fields.Set(subject, one.name().empty() ? json::Value() : one.name());
    fields.Set("reason", one.reason());
    fields.Set("since", FormatTime(one.create_time()));
    described.push_back(std::move(fields));
  }
  return described;
}

json::Value DescribeAll(const incident::v1::Restrictions& all) {
  return json::Object{{"blocks", DescribeAll(all.blocks(), "payer")},
                      {"pauses", DescribeAll(all.pauses(), "operation")}};
}

// So that nobody takes one pause for the last.
std::string StillPaused(const incident::v1::Restrictions& all) {
  std::vector<std::string_view> names;
  for (const incident::v1::Restriction& pause : all.pauses()) names.push_back(NameOf(pause.name()));
  return names.empty() ? "" : absl::StrCat("\nStill paused: ", absl::StrJoin(names, ", "), ".");
}

// What the four commands that make a change share.
class Change : public AdminCommand {
 protected:
  static absl::Status Print(Console& console, const auto& reply, std::string_view text) {
    json::Value data = DescribeAll(reply.restrictions());
    data.Set("changed", reply.changed());
    console.Result(data, text);
    return absl::OkStatus();
  }

  // An empty variable in a script must not stand for everything.
  absl::StatusOr<std::string> Operation() const {
    if (!operation_.empty()) return operation_ == kEverything ? "" : operation_;
    return absl::InvalidArgumentError("OPERATION is empty; name one, or leave it out for all");
  }

  std::optional<std::string> payer_, reason_;
  std::string operation_{kEverything};
};

class Block final : public Change {
 public:
  Usage DescribeOwn() override {
    return {"block",
            "Refuse a payer and its accounts' keys, and end their jobs and sessions",
            {{"PAYER", "", &payer_, kPayerHelp}, {"--reason", "TEXT", &reason_, kReasonHelp}},
            absl::StrCat("  tollbox block ", kWallet, " --reason 'port scans'")};
  }

  absl::Status Run(Console& console) override {
    if (!payer_) return absl::InvalidArgumentError("give the payer to block");
    incident::v1::BlockPayerRequest request;
    request.set_payer(*payer_);
    request.set_reason(reason_.value_or(""));
    ABSL_ASSIGN_OR_RETURN(const auto reply, admin_.Call<incident::v1::BlockPayerResponse>(request));
    return Print(console, reply,
                 absl::StrCat(reply.changed() ? "Blocked " : "Already blocked: ", *payer_,
                              ". Its jobs and sessions end within seconds."));
  }
};

class Unblock final : public Change {
 public:
  Usage DescribeOwn() override {
    return {"unblock",
            "Serve a blocked payer again",
            {{"PAYER", "", &payer_, kPayerHelp}},
            absl::StrCat("  tollbox unblock ", kWallet)};
  }

  absl::Status Run(Console& console) override {
    if (!payer_) return absl::InvalidArgumentError("give a payer from `tollbox restrictions`");
    incident::v1::UnblockPayerRequest request;
    request.set_payer(*payer_);
    ABSL_ASSIGN_OR_RETURN(const auto reply,
                          admin_.Call<incident::v1::UnblockPayerResponse>(request));
    return Print(console, reply,
                 absl::StrCat(reply.changed() ? "Unblocked " : "Was not blocked: ", *payer_, "."));
  }
};

class Pause final : public Change {
 public:
  Usage DescribeOwn() override {
    return {"pause",
            "Start no new job, or none of one operation, and charge nobody",
            {{"OPERATION", "", &operation_, "Such as exec or http_get"},
             {"--reason", "TEXT", &reason_, kReasonHelp}},
            "  tollbox pause\n  tollbox pause sandbox_exec --reason 'kernel update'"};
  }

  absl::Status Run(Console& console) override {
    incident::v1::PauseRequest request;
    ABSL_ASSIGN_OR_RETURN(*request.mutable_operation(), Operation());
    request.set_reason(reason_.value_or(""));
    ABSL_ASSIGN_OR_RETURN(const auto reply, admin_.Call<incident::v1::PauseResponse>(request));
    return Print(console, reply,
                 absl::StrCat(reply.changed() ? "Paused " : "Already paused: ",
                              NameOf(request.operation()), ". Running jobs and sessions go on."));
  }
};

class Resume final : public Change {
 public:
  Usage DescribeOwn() override {
    return {"resume",
            "Lift a pause",
            {{"OPERATION", "", &operation_, "As it was given to `tollbox pause`"}},
            "  tollbox resume\n  tollbox resume sandbox_exec"};
  }

  absl::Status Run(Console& console) override {
    incident::v1::ResumeRequest request;
    ABSL_ASSIGN_OR_RETURN(*request.mutable_operation(), Operation());
    ABSL_ASSIGN_OR_RETURN(const auto reply, admin_.Call<incident::v1::ResumeResponse>(request));
    return Print(console, reply,
                 absl::StrCat(reply.changed() ? "Lifted the pause of " : "There was no pause of ",
                              NameOf(request.operation()), ".", StillPaused(reply.restrictions())));
  }
};

class ListRestrictions final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    return {
        "restrictions", "Show what is paused, and who is blocked", {}, "  tollbox restrictions"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const auto reply, admin_.Call<incident::v1::ListRestrictionsResponse>(
                                                incident::v1::ListRestrictionsRequest()));
    std::vector<std::vector<std::string>> rows = {{"STATE", "WHAT", "SINCE", "REASON"}};
    const auto add = [&](const char* state, const incident::v1::Restriction& one) {
      rows.push_back(
          {state, std::string(NameOf(one.name())), FormatTime(one.create_time()), one.reason()});
    };
    for (const incident::v1::Restriction& pause : reply.restrictions().pauses())
      add("paused", pause);
    for (const incident::v1::Restriction& block : reply.restrictions().blocks())
      add("blocked", block);
    console.Result(
        DescribeAll(reply.restrictions()),
        rows.size() > 1 ? FormatTable(rows) : "Nothing is paused, and nobody is blocked.");
    return absl::OkStatus();
  }
};

}  // namespace

void AddRestrictions(Commands& all) {
  AddCommands<Block, Unblock, Pause, Resume, ListRestrictions>(all);
}

}  // namespace tollbox::cli
