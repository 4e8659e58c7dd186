#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/framework/format.h"
#include "cli/session/copy.h"
#include "cli/session/session_command.h"

namespace tollbox::cli {
namespace {

class SnapshotList final : public SessionCommand {
 public:
  Usage Describe() override {
    return {"snapshot list", "Show your snapshots, the newest first",
            WithBuyerOptions({}, Buys::kNothing), "  tollbox snapshot list",
            "List, download and delete what `session snapshot` took"};
  }

  absl::Status Run(Console& console) override {
    ABSL_RETURN_IF_ERROR(Connect(console));
    ABSL_ASSIGN_OR_RETURN(const json::Array snapshots, Gather(console));
    ABSL_ASSIGN_OR_RETURN(const Tokens tokens, token_file_->Read());
    std::vector<std::vector<std::string>> rows = {
        {"ID", "SESSION", "SIZE", "IMAGE", "TAKEN", "EXPIRES"}};
    for (const json::Value& snapshot : snapshots) {
      const auto cell = [&](std::string_view name) { return std::string(snapshot[name].Text()); };
      const KeptSession* source = tokens.FindSession(cell("sessionId"));
      rows.push_back({cell("snapshotId"),
                      source != nullptr ? source->name : ShortId(cell("sessionId")),
                      FormatSize(snapshot["bytes"].AsInteger().value_or(0)), cell("image"),
                      cell("createdAt"), cell("expiresAt")});
    }
    console.Result(json::Object{{"snapshots", snapshots}},
                   snapshots.empty() ? "You have no snapshot. `tollbox session snapshot` takes one."
                                     : FormatTable(rows));
    return absl::OkStatus();
  }

 private:
  // The key's own, and those whose tokens this machine keeps.
  absl::StatusOr<json::Array> Gather(Console& console) {
    json::Array snapshots;
    if (!buyer_.gateway().api_key.empty()) {
      SessionClient client(buyer_, console, {}, "/snapshots");
      ABSL_ASSIGN_OR_RETURN(const json::Value listed, client.Call(client.To("GET", "")));
      if (const json::Array* all = listed["snapshots"].AsArray()) snapshots = *all;
    }
    ABSL_ASSIGN_OR_RETURN(const Tokens tokens, token_file_->Read());
    for (const KeptSnapshot& kept : tokens.snapshots) {
      const auto id_of = [](const json::Value& each) { return each["snapshotId"].Text(); };
      if (std::ranges::contains(snapshots, kept.id, id_of)) continue;
      SessionClient client(buyer_, console, {kept.id, kept.id, kept.token}, "/snapshots/");
      ABSL_ASSIGN_OR_RETURN(const Reply reply, client.Send(client.To("GET", "")));
      if (reply.status == 404) continue;
      if (!reply.ok()) return client.Refusal(reply);
      snapshots.push_back(reply.json);
    }
    std::ranges::sort(snapshots, std::ranges::greater(),
                      [](const json::Value& each) { return each["createdAt"].Text(); });
    return snapshots;
  }
};

class SnapshotDownload final : public SessionCommand {
 public:
  Usage Describe() override {
    const std::vector<Option> options = {{"ID", "", &id_, "The snapshot's id"},
                                         {"FILE", "", &file_, "Where to put it [ID.tar]"}};
    return {"snapshot download", "Save a snapshot's tar, and check its digest",
            WithBuyerOptions(options, Buys::kNothing),
            "  tollbox snapshot download \"$SNAPSHOT_ID\" snapshot.tar"};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const KeptSession kept, ChooseSnapshot(id_, console));
    SessionClient client(buyer_, console, kept, "/snapshots/");
    ABSL_ASSIGN_OR_RETURN(json::Value snapshot, client.Call(client.To("GET", "")));
    ABSL_ASSIGN_OR_RETURN(const Copied copied, DownloadSnapshot(client, snapshot["digest"].Text(),
                                                                file_.value_or(kept.id + ".tar")));
    snapshot.Set("path", copied.destination);
    console.Result(snapshot,
                   absl::StrCat("Copied ", FormatSize(copied.bytes), " to ", copied.destination));
    return absl::OkStatus();
  }

 private:
  std::optional<std::string> id_, file_;
};

class SnapshotDelete final : public SessionCommand {
 public:
  Usage Describe() override {
    return {"snapshot delete", "Delete a snapshot. Sessions that began from it keep their files.",
            WithBuyerOptions({{"ID", "", &id_, "The snapshot's id"}}, Buys::kNothing),
            "  tollbox snapshot delete \"$SNAPSHOT_ID\""};
  }

  absl::Status Run(Console& console) override {
    ABSL_ASSIGN_OR_RETURN(const KeptSession kept, ChooseSnapshot(id_, console));
    SessionClient client(buyer_, console, kept, "/snapshots/");
    ABSL_ASSIGN_OR_RETURN(const json::Value snapshot, client.Call(client.To("DELETE", "")));
    console.Result(snapshot, "Deleted " + kept.id + ".");
    return token_file_->Update([&](Tokens& tokens) {
      std::erase_if(tokens.snapshots, [&](const KeptSnapshot& each) { return each.id == kept.id; });
    });
  }

 private:
  std::optional<std::string> id_;
};

}  // namespace

void AddSnapshot(Commands& all) {
  AddCommands<SnapshotList, SnapshotDownload, SnapshotDelete>(all);
}

}  // namespace tollbox::cli
