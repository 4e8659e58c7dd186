#include "gateway/e2b/start.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "gateway/e2b/refusals.h"
#include "gateway/request/credentials.h"
#include "libs/crypto/hmac.h"
#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::e2b {
namespace {

using json::Object;
using json::Value;

constexpr int64_t kDefaultTimeoutSeconds = 300;

constexpr std::string_view kCreateSchema = R"({
  "type": "object",
  "required": ["templateID"],
  "additionalProperties": false,
  "properties": {
    "templateID": {"type": "string"},
    "timeout": {"type": "integer"},
    "metadata": {"type": "object"},
    "envVars": {"type": "object"},
    "secure": {"type": "boolean"},
    "allow_internet_access": {"type": "boolean"},
    "autoPause": {"type": "boolean"},
    "autoPauseMemory": {"type": "boolean"},
    "autoResume": {"type": "object", "properties": {"enabled": {"type": "boolean"}}},
    "network": {"type": "object", "properties": {"allowPublicTraffic": {"type": "boolean"}}},
    "mcp": {"type": "object"},
    "iam": {"type": "object"},
    "volumeMounts": {"type": "array"}
  }
})";

bool AsksNothing(const Value& option) {
  return option.IsNull() || option == Value(Object()) || option == Value(json::Array());
}

// The one rule that we can enforce.
bool DeniesAllTraffic(const Value& network) {
  return std::ranges::contains(operations::Items(network["denyOut"]), Value("0.0.0.0/0"));
}

Answer<> CheckNetwork(const Value& network, const Options& options) {
  if (network["allowPublicTraffic"] == true && !options.public_ports) {
    return NotOffered("network.allowPublicTraffic here",
                      "Send the traffic token, or ask the operator for gateway.e2b.public_ports.");
  }
  if (network.IsNull()) return {};
  for (const auto& [name, rule] : *network.AsObject()) {
    if (AsksNothing(rule) || name == "allowPublicTraffic") continue;
    if (name == "denyOut" && DeniesAllTraffic(network)) continue;
    return NotOffered(absl::StrCat("the rule network.", name),
                      "A sandbox reaches the hosts that the operator allows, or with "
                      "allowInternetAccess: false none.");
  }
  return {};
}

// The key yields the same token each time, so however often a client connects, none is replaced.
std::string DeriveToken(const ApiRequest& request, std::string_view prefix, std::string_view id) {
  const std::string_view key = FindApiKey(request.received.origin.headers).value_or("");
  return absl::StrCat(prefix,
                      absl::BytesToHexString(crypto::HmacSha256(key, absl::StrCat(prefix, id))));
}

// What follows "PORT-ID." in a port's host name. With none, the SDKs would fall back on E2B's own.
std::string PortDomain(const Backend& backend) {
  if (backend.ports.domain.empty()) return "no-port-domain.invalid";
  const std::string url = PortUrl(backend.ports, backend.pipeline.settings().public_url, "");
  return url.substr(url.find('.') + 1);
}

Task<Answer<Object>> IssueTokens(const ApiRequest& request, const Request&, std::string id) {
  session::v1::AddSdkTokensRequest tokens;
  tokens.set_session_id(id);
  tokens.set_access_token(DeriveToken(request, "tba_", id));
  tokens.set_traffic_token(DeriveToken(request, "tbt_", id));
  const Service& iam = request.backend.client.services().iam;
  CO_RETURN_IF_REFUSED(co_await iam.Ask<session::v1::AddSdkTokensResponse>(tokens));
  co_return Object{{"sandboxID", id},
                   {"clientID", "tollbox"},
                   {"envdVersion", kAgentVersion},
                   {"envdAccessToken", tokens.access_token()},
                   {"trafficAccessToken", tokens.traffic_token()},
                   {"domain", PortDomain(request.backend)}};
}

}  // namespace

Answer<StartPlan> ReadCreate(const Value& body, const Options& options) {
  static const Value& schema = *new Value(operations::Literal(kCreateSchema));
  const Value& network = body["network"];
  const Answer<absl::Duration> timeout =
      CheckFields(schema, body)
          .and_then([&] { return CheckNetwork(network, options); })
          .and_then([&] { return ReadTimeout(body); });
  if (!timeout) return std::unexpected(timeout.error());
  if (!body["mcp"].IsNull())
    return NotOffered("the mcp option", "Start an MCP server with a command.");
  if (!AsksNothing(body["iam"])) return NotOffered("the iam option", "Pass credentials as envs.");
  if (!AsksNothing(body["volumeMounts"]))
    return NotOffered("volumes", "Keep files in a paused sandbox or a snapshot.");

  StartPlan plan = {.arguments = Object{{"env", body["envVars"]}, {"metadata", body["metadata"]}}};
  if (body["allow_internet_access"] == false || DeniesAllTraffic(network))
    plan.arguments.Set("network", false);
  if (body["autoPause"] == true) plan.arguments.Set("onExpiry", "pause");
  *plan.sdk.mutable_timeout() = rpc::ToProto(*timeout);
  plan.sdk.set_public_ports(options.public_ports && network["allowPublicTraffic"] != false);
  plan.sdk.set_auto_resume(body["autoResume"]["enabled"] == true);
  plan.sdk.set_expiry_ends_processes(body["autoPauseMemory"] == false);
  return plan;
}

StartPlan PlanFork(const Session& original, std::string_view snapshot_id) {
  const session::v1::Terms& terms = original.terms();
  return {
      .arguments = Object{{"snapshot", snapshot_id},
                          {"size", terms.size()},
                          {"env", FactsOf(original).environment},
                          {"metadata", Object(terms.metadata().begin(), terms.metadata().end())},
                          {"network", !terms.forbid_network()},
                          {"onExpiry", terms.pause_on_expiry() ? "pause" : "stop"}},
      .sdk = terms.sdk()};
}

Answer<absl::Duration> ReadTimeout(const Value& body) {
  const int64_t seconds =
      body["timeout"].IsNull() ? kDefaultTimeoutSeconds : body["timeout"].AsInteger().value_or(-1);
  if (seconds >= 0 && absl::Seconds(seconds) <= operations::kLongestSession)
    return absl::Seconds(std::max<int64_t>(seconds, 1));
  return Invalid("timeout must be a whole number of seconds, and at most a day.");
}

Template Template::Parse(std::string_view written) {
  Template parsed;
  const size_t colon = written.rfind(':');
  const std::string_view tag = colon == std::string_view::npos ? "" : written.substr(colon + 1);
  const Value& sizes = operations::SandboxStart().schema["properties"]["size"]["enum"];
  if (std::ranges::contains(operations::Items(sizes), Value(tag))) parsed.size = tag;
  parsed.name = parsed.size.IsNull() ? written : written.substr(0, colon);
  if (parsed.name == "base") parsed.name = "default";
  if (parsed.name == "code-interpreter-v1") parsed.name = "data";
  return parsed;
}

Replying Start(const ApiRequest& request, StartPlan plan, std::string idempotency_key) {
  const Backend& backend = request.backend;
  // Whole periods cost no more, and the rest is there for a later timeout.
  plan.arguments.Set("ttlSeconds",
                     absl::ToInt64Seconds(absl::Ceil(rpc::FromProto(plan.sdk.timeout()),
                                                     operations::kSessionPeriod)));
  Request start = JobRequest(backend, request.received.origin, request.caller,
                             operations::SandboxStart(), *plan.arguments.AsObject());
  start.idempotency_key = std::move(idempotency_key);
  start.issue_secrets = std::bind_front(IssueTokens, std::cref(request));
  Answer<Reply> reply = co_await RunOnce(std::move(start), [&](Request job) {
    return backend.sessions.Start(std::move(job), plan.sdk);
  });
  CO_RETURN_IF_REFUSED(reply);
  Value connection = std::move(reply->private_fields);
  connection.Set("templateID", json::Parse(reply->result).value_or(nullptr)["image"]);
  co_return connection;
}

Replying Connection(const ApiRequest& request, const Session& session) {
  Answer<Object> connection = co_await IssueTokens(request, Request(), session.id());
  CO_RETURN_IF_REFUSED(connection);
  connection->emplace_back("templateID", session.image());
  co_return Value(*std::move(connection));
}

}  // namespace tollbox::gateway::e2b
