#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "cli/framework/format.h"
#include "common/rpc/time.h"
#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::cli {
namespace {

json::Value Describe(const job::v1::Limits& ceilings) {
  json::Value limits = json::Object();
  const auto add = [&](std::string_view name, int64_t value) {
    if (value > 0) limits.Set(name, value);
  };
  add("timeoutMs", absl::ToInt64Milliseconds(rpc::FromProto(ceilings.wall_time())));
  add("memoryMib", ceilings.memory_bytes() >> 20);
  add("diskMib", ceilings.disk_bytes() >> 20);
  add("outputMib", ceilings.output_bytes() >> 20);
  add("processes", ceilings.processes());
  return limits;
}

json::Value DescribeKey(const iam::v1::Key& key) {
  const iam::v1::Grant& grant = key.grant();
  constexpr std::string_view kNetwork[] = {"default", "off", "on"};
  return json::Object{
      {"id", key.id()},
      {"grant", grant.name()},
      {"billing", EnumWord(job::v1::Billing_Name(grant.billing()), "BILLING_")},
      {"account", TextOrNull(grant.account_id())},
      {"protocol", TextOrNull(grant.external_protocol())},
      {"admin", grant.admin()},
      {"policy", TextOrNull(key.policy())},
      {"network", kNetwork[grant.network() % std::size(kNetwork)]},
      {"limits", Describe(grant.ceilings())},
      {"fromConfig", key.from_config()},
      {"createdAt", FormatTime(key.create_time())},
      {"expiresAt", grant.has_expire_time() ? FormatTime(grant.expire_time()) : json::Value()},
      {"revokedAt", key.has_revoke_time() ? FormatTime(key.revoke_time()) : json::Value()},
  };
}

absl::Status ReadPolicyFile(const std::string& path, iam::v1::PolicyFile& file) {
  ABSL_ASSIGN_OR_RETURN(*file.mutable_content(), ReadFile(path));
  file.set_name(std::filesystem::path(path).filename().native());
  return absl::OkStatus();
}

// A length of time from now, a day that begins in UTC, or an RFC 3339 time.
absl::StatusOr<absl::Time> ParseExpiry(std::string_view text) {
  absl::Duration length;
  absl::Time time;
  if (int days = 0; text.ends_with('d') && absl::SimpleAtoi(text.substr(0, text.size() - 1), &days))
    return absl::Now() + days * absl::Hours(24);
  if (absl::ParseDuration(text, &length)) return absl::Now() + length;
  if (absl::ParseTime("%Y-%m-%d", text, &time, nullptr) ||
      absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) {
    return time;
  }
  return absl::InvalidArgumentError(
      "--expires must be a length such as 90m, 12h or 30d, or a time such as 2027-03-01 or "
      "2027-03-01T12:00:00Z");
}

class Create final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {
        {"GRANT", "", &name_, "Whose key it is. Keys with one name share their limits"},
        {"--policy", "FILE", &policy_, "A policy for this key, in place of the server's"},
        {"--billing", "HOW", &billing_, "per_call, internal (free), account or external"},
        {"--account", "ID", &account_, "With --billing account: the account that pays"},
        {"--protocol", "NAME", &protocol_, "With --billing external: how it was paid, as in acp"},
        {"--expires", "WHEN", &expires_, "Such as 12h, 30d or 2027-03-01 [never]"},
        {"--network", "on|off", &network_, "Whether its jobs may reach the allowed hosts"},
        {"--timeout", "TIME", &timeout_, "The longest job, such as 5m"},
        {"--memory-mib", "N", &memory_mib_, "A job's memory"},
        {"--disk-mib", "N", &disk_mib_, "A job's disk"},
        {"--output-mib", "N", &output_mib_, "How much a job may write before it is stopped"},
        {"--processes", "N", &processes_, "A job's processes"},
        {"--administrator", "", &administrator_, "It may manage keys and approvals"}};
    return {"keys create", "Make a key, and print it this once", options,
            "  tollbox keys create ci --billing internal --expires 30d > ci.key\n"
            "  tollbox keys create agent --policy agent.yaml --network off --timeout 5m",
            "Create, list and revoke API keys"};
  }

  absl::Status Run(Console& console) override {
    iam::v1::CreateKeyRequest request;
    ABSL_RETURN_IF_ERROR(ReadGrant(*request.mutable_grant()));
    ABSL_RETURN_IF_ERROR(ReadCeilings(*request.mutable_grant()->mutable_ceilings()));
    if (policy_) ABSL_RETURN_IF_ERROR(ReadPolicyFile(*policy_, *request.mutable_policy()));
    ABSL_ASSIGN_OR_RETURN(const auto made, admin_.Call<iam::v1::CreateKeyResponse>(request));
    json::Value data = DescribeKey(made.key());
    data.Set("apiKey", made.api_key());
    console.Note(absl::StrCat("Made ", made.key().id(), ". Keep the key: it is not shown again."));
    console.Result(data, made.api_key());
    return absl::OkStatus();
  }

 private:
  absl::Status ReadGrant(iam::v1::Grant& grant) const {
    if (!name_) return absl::InvalidArgumentError("name the grant: tollbox keys create GRANT");
    job::v1::Billing billing{};
    if (!job::v1::Billing_Parse("BILLING_" + absl::AsciiStrToUpper(billing_), &billing)) {
      return absl::InvalidArgumentError(
          "--billing must be per_call, internal, account or external");
    }
    if (network_ && network_ != "on" && network_ != "off") {
      return absl::InvalidArgumentError("--network must be on or off");
    }
    grant.set_name(*name_);
    grant.set_billing(billing);
    grant.set_account_id(account_.value_or(""));
    grant.set_external_protocol(protocol_.value_or(""));
    grant.set_admin(administrator_);
    if (network_ == "on") grant.set_network(job::v1::NETWORK_PERMISSION_ALLOWED);
    if (network_ == "off") grant.set_network(job::v1::NETWORK_PERMISSION_DENIED);
    if (expires_) {
      ABSL_ASSIGN_OR_RETURN(const absl::Time expiry, ParseExpiry(*expires_));
      grant.mutable_expire_time()->set_seconds(absl::ToUnixSeconds(expiry));
    }
    return absl::OkStatus();
  }

  absl::Status ReadCeilings(job::v1::Limits& ceilings) const {
    if (absl::Duration timeout; timeout_) {
      if (!absl::ParseDuration(*timeout_, &timeout)) {
        return absl::InvalidArgumentError("--timeout must be a time with its unit, such as 90s");
      }
      *ceilings.mutable_wall_time() = rpc::ToProto(timeout);
    }
    for (const std::optional<int>& limit : {memory_mib_, disk_mib_, output_mib_, processes_}) {
      if (limit && *limit < 1) return absl::InvalidArgumentError("a limit must be 1 or more");
    }
    ceilings.set_memory_bytes(int64_t{memory_mib_.value_or(0)} << 20);
    ceilings.set_disk_bytes(int64_t{disk_mib_.value_or(0)} << 20);
    ceilings.set_output_bytes(int64_t{output_mib_.value_or(0)} << 20);
    ceilings.set_processes(processes_.value_or(0));
    return absl::OkStatus();
  }

  std::string billing_ = "per_call";
  std::optional<std::string> name_, policy_, account_, protocol_, expires_, network_, timeout_;
  std::optional<int> memory_mib_, disk_mib_, output_mib_, processes_;
  bool administrator_ = false;
};

class ListKeys final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {{"--all", "", &all_, "Also those revoked or expired"}};
    return {"keys list", "List the keys", options, "  tollbox keys list --all"};
  }

  absl::Status Run(Console& console) override {
    json::Array keys;
    std::vector<std::vector<std::string>> rows = {
        {"ID", "GRANT", "BILLING", "POLICY", "NETWORK", "EXPIRES", "NOTES"}};
    iam::v1::ListKeysRequest request;
    request.set_show_inactive(all_);
    do {
      ABSL_ASSIGN_OR_RETURN(const auto page, admin_.Call<iam::v1::ListKeysResponse>(request));
      for (const iam::v1::Key& key : page.keys()) {
        rows.push_back(Row(key, keys.emplace_back(DescribeKey(key))));
      }
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    console.Result(json::Object{{"keys", std::move(keys)}}, FormatTable(rows));
    return absl::OkStatus();
  }

 private:
  static std::vector<std::string> Row(const iam::v1::Key& key, const json::Value& described) {
    const auto cell = [&](std::string_view name, std::string_view otherwise = "") {
      return std::string(described[name].IsNull() ? otherwise : described[name].Text());
    };
    const std::string policy = cell("policy", "server's");
    return {key.id(),
            key.grant().name(),
            cell("billing"),
            key.from_config() ? policy : policy.substr(0, 19),
            cell("network"),
            cell("expiresAt", "never"),
            absl::StrCat(key.grant().admin() ? "admin " : "", key.from_config() ? "config " : "",
                         key.has_revoke_time() ? "revoked" : "")};
  }

  bool all_ = false;
};

class Revoke final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {{"ID", "", &id_, "The key's id, from `tollbox keys list`"}};
    return {"keys revoke", "Stop a key from working, at once", options,
            "  tollbox keys revoke key_0123456789abcdef"};
  }

  absl::Status Run(Console& console) override {
    if (!id_) return absl::InvalidArgumentError("name the key: tollbox keys revoke ID");
    iam::v1::RevokeKeyRequest request;
    request.set_key_id(*id_);
    ABSL_ASSIGN_OR_RETURN(const auto revoked, admin_.Call<iam::v1::RevokeKeyResponse>(request));
    console.Result(DescribeKey(revoked.key()),
                   absl::StrCat("Revoked ", *id_, " of ", revoked.key().grant().name(), "."));
    return absl::OkStatus();
  }

 private:
  std::optional<std::string> id_;
};

class SetPolicy final : public AdminCommand {
 public:
  Usage DescribeOwn() override {
    std::vector<Option> options = {{"ID", "", &id_, "The key's id, from `tollbox keys list`"},
                                   {"FILE", "", &file_, "Its new policy"},
                                   {"--none", "", &none_, "Put it under the server's policy"}};
    return {"keys set-policy", "Replace a key's own policy", options,
            "  tollbox keys set-policy key_0123456789abcdef agent.yaml"};
  }

  absl::Status Run(Console& console) override {
    if (!id_ || file_.has_value() == none_) {
      return absl::InvalidArgumentError("give a key's id, and either a policy file or --none");
    }
    iam::v1::SetKeyPolicyRequest request;
    request.set_key_id(*id_);
    if (file_) ABSL_RETURN_IF_ERROR(ReadPolicyFile(*file_, *request.mutable_policy()));
    ABSL_ASSIGN_OR_RETURN(const auto set, admin_.Call<iam::v1::SetKeyPolicyResponse>(request));
    console.Result(
        DescribeKey(set.key()),
        absl::StrCat(*id_, " now has ", none_ ? "the server's policy" : set.key().policy(), "."));
    return absl::OkStatus();
  }

 private:
  std::optional<std::string> id_, file_;
  bool none_ = false;
};

}  // namespace

void AddKeys(Commands& all) { AddCommands<Create, ListKeys, Revoke, SetPolicy>(all); }

}  // namespace tollbox::cli
