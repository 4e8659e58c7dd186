#include "cli/session/session_command.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "cli/run/job.h"
#include "libs/text/text.h"

namespace tollbox::cli {

void NewSession::AddOptions(std::vector<Option>& options) {
  options.insert(
      options.end(),
      {{"--image", "NAME", &image, "One of `tollbox call /images`"},
       {"--size", "SIZE", &size, "small, medium or large [small]"},
       {"--ttl", "TIME", &ttl, "The time to buy [15m]"},
       {"--snapshot", "ID", &snapshot, "Start with the files of this snapshot"},
       {"-e,--env", "NAME[=VALUE]", &variables, "Set a variable in it, or pass on one of yours"}});
}

absl::StatusOr<json::Value> NewSession::ToBody() const {
  if (name && !IsPlainName(*name)) {
    return absl::InvalidArgumentError("a session's name must be up to 64 letters, digits, - and _");
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<absl::Duration> time, ReadDuration("--ttl", ttl));
  ABSL_ASSIGN_OR_RETURN(const json::Value environment, ReadEnvironment(variables));
  json::Value body = json::Object{{"onExpiry", on_expiry}};
  if (image) body.Set("image", *image);
  if (size) body.Set("size", *size);
  if (time) body.Set("ttlSeconds", absl::ToInt64Seconds(*time));
  if (snapshot) body.Set("snapshot", *snapshot);
  if (!environment.IsNull()) body.Set("env", environment);
  return body;
}

Option SessionCommand::SessionArgument() {
  return {"SESSION", "", &name_, "Its name or id [$TOLLBOX_SESSION, or the newest]"};
}

std::vector<Option> SessionCommand::WithBuyerOptions(std::vector<Option> options, Buys buys) {
  buyer_.AddOptions(options);
  std::erase_if(options, [&](const Option& option) {
    const std::string& name = option.name;
    if (name == "--save" || name == "--idempotency-key") return buys != Buys::kOneJob;
    return buys == Buys::kNothing && (name == "--max" || name == "--wallet-key-file");
  });
  return options;
}

absl::Status SessionCommand::Connect(Console& console) {
  ABSL_RETURN_IF_ERROR(buyer_.Connect(console));
  ABSL_ASSIGN_OR_RETURN(token_file_, TokenFile::For(buyer_.gateway().url));
  console.Doing("Waiting for the gateway");
  return absl::OkStatus();
}

absl::StatusOr<KeptSession> SessionCommand::ChooseSession(Console& console) {
  ABSL_RETURN_IF_ERROR(Connect(console));
  ABSL_ASSIGN_OR_RETURN(const Tokens tokens, token_file_->Read());
  const std::optional<std::string> word = name_ ? name_ : Variable("TOLLBOX_SESSION");
  if (!word && !tokens.sessions.empty()) return tokens.sessions.back();
  if (!word) {
    return absl::InvalidArgumentError(absl::StrCat("you have no session at ", buyer_.gateway().url,
                                                   "; `tollbox session start` starts one"));
  }
  if (const KeptSession* kept = tokens.FindSession(*word)) return *kept;
  constexpr size_t kIdSize = 36;
  if (word->size() == kIdSize && IsPlainName(*word) && !buyer_.gateway().api_key.empty()) {
    return KeptSession{.name = *word, .id = *word};
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "you have no session ", text::Quote(*word), " at ", buyer_.gateway().url,
      "; `tollbox session status` shows yours, and `tollbox session start NAME` starts one"));
}

absl::StatusOr<SessionCommand::Started> SessionCommand::Start(const NewSession& wanted,
                                                              Console& console, Buys buys) {
  ABSL_ASSIGN_OR_RETURN(const json::Value body, wanted.ToBody());
  ABSL_RETURN_IF_ERROR(Connect(console));
  // A token that could not be kept would waste the payment.
  ABSL_RETURN_IF_ERROR(token_file_->Update([](Tokens&) {}));
  if (wanted.name) ABSL_RETURN_IF_ERROR(CheckNameIsFree(*wanted.name, console));

  SessionClient client(buyer_, console, {.name = wanted.name.value_or("it")}, "/sessions");
  const Request request = client.Saving("", body);
  console.Doing("Starting a session");
  ABSL_ASSIGN_OR_RETURN(Reply reply,
                        buys == Buys::kOneJob ? client.Order(request) : client.OrderStep(request));
  const std::string id(reply.json["sessionId"].Text());
  if (!IsPlainName(id)) {
    return absl::DataLossError("the reply has no sessionId; is that URL a Tollbox gateway?");
  }
  const KeptSession session = {.name = wanted.name.value_or(ShortId(id)),
                               .id = id,
                               .token = std::string(reply.json["sessionToken"].Text())};
  ABSL_RETURN_IF_ERROR(token_file_->Update([&](Tokens& tokens) { tokens.AddSession(session); }));
  // No digest covers the token, and a saved call is for showing to others.
  reply.json.Erase("sessionToken");
  ABSL_RETURN_IF_ERROR(client.Conclude(reply));
  reply.json.Set("name", session.name);
  return Started{session, reply.json};
}

absl::StatusOr<json::Value> SessionCommand::Stop(SessionClient& client) {
  client.console().Doing("Stopping " + client.session().name);
  ABSL_ASSIGN_OR_RETURN(const Reply reply, client.Send(client.To("DELETE", "")));
  const bool was_kept = !client.session().token.empty();
  if (!reply.ok() && !(was_kept && HasEnded(reply))) return client.Refusal(reply);
  ABSL_RETURN_IF_ERROR(
      token_file_->Update([&](Tokens& tokens) { tokens.ForgetSession(client.session().id); }));
  if (reply.ok()) return reply.json;
  return json::Object{{"sessionId", client.session().id}, {"state", "ended"}};
}

absl::StatusOr<KeptSession> SessionCommand::ChooseSnapshot(const std::optional<std::string>& id,
                                                           Console& console) {
  if (!id || !IsPlainName(*id)) {
    return absl::InvalidArgumentError("give a snapshot's id, from `tollbox snapshot list`");
  }
  ABSL_RETURN_IF_ERROR(Connect(console));
  ABSL_ASSIGN_OR_RETURN(const Tokens tokens, token_file_->Read());
  return KeptSession{.name = *id, .id = *id, .token = tokens.TokenOfSnapshot(*id)};
}

absl::Status SessionCommand::CheckNameIsFree(const std::string& name, Console& console) {
  ABSL_ASSIGN_OR_RETURN(const Tokens tokens, token_file_->Read());
  const KeptSession* older = tokens.FindSession(name);
  if (older == nullptr) return absl::OkStatus();
  SessionClient client(buyer_, console, *older);
  ABSL_ASSIGN_OR_RETURN(const Reply reply, client.Send(client.To("GET", "")));
  if (!HasEnded(reply)) {
    return absl::AlreadyExistsError(absl::StrCat("you already have a session ", name,
                                                 "; choose another name, or end it with ",
                                                 "`tollbox session stop ", name, "`"));
  }
  return token_file_->Update([&](Tokens& kept) { kept.ForgetSession(older->id); });
}

}  // namespace tollbox::cli
