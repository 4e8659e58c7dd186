#include "gateway/request/qualify.h"

#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "libs/json/json.h"
#include "operations/schema.h"

namespace tollbox::gateway {

std::vector<std::string> IgnoredArguments(const operations::Operation& operation,
                                          json::Value arguments) {
  if (operation.is_tool) return {};
  arguments.Erase("agentId");
  if (operation.in_session) arguments.Erase("wallet_address");
  std::vector<std::string> warnings;
  for (const std::string_view name : {"background", "interactive", "pty"}) {
    if (!operation.schema["properties"][name].IsNull() || arguments[name].IsNull()) continue;
    if (arguments[name] != false) {
      warnings.push_back(absl::StrCat("\"", name,
                                      "\" was ignored. It is for a bash command in a session: ",
                                      "POST /sessions/{id}/exec, or sandbox_exec."));
    }
    arguments.Erase(name);
  }
  warnings.append_range(operations::DescribeIgnored(operation.schema, arguments));
  return warnings;
}

void ApplyGrant(const job::v1::Limits& granted, operations::Ceilings& ceilings) {
  if (granted.has_wall_time()) ceilings.wall_time = rpc::FromProto(granted.wall_time());
  if (granted.memory_bytes() > 0)
    ceilings.memory_bytes = ceilings.browser_memory_bytes = granted.memory_bytes();
  if (granted.processes() > 0)
    ceilings.processes = ceilings.browser_processes = granted.processes();
  if (granted.disk_bytes() > 0) ceilings.disk_bytes = granted.disk_bytes();
  if (granted.output_bytes() > 0) ceilings.output_bytes = granted.output_bytes();
}

Answer<json::Value> ParseRequest(std::string_view text, std::string_view what) {
  absl::StatusOr<json::Value> value = json::Parse(text);
  if (!value.ok()) {
    return Refuse(ProblemKind::kInvalid, "invalid_request",
                  absl::StrCat(what, " must be a JSON object: ", value.status().message()));
  }
  if (!value->AsObject()) {
    return Refuse(ProblemKind::kInvalid, "invalid_request",
                  absl::StrCat(what, " must be a JSON object, not ", value->TypeName(), "."));
  }
  return *std::move(value);
}

Answer<const operations::Operation*> Resolve(absl::StatusOr<const operations::Operation*> found) {
  if (found.ok()) return *found;
  if (!absl::IsPermissionDenied(found.status())) {
    return Refuse(ProblemKind::kInvalid, "invalid_request", found.status().message());
  }
  Problem denied = MakeProblem(ProblemKind::kDenied, "denied", found.status().message());
  denied.set_fields_json(json::Write(json::Object{{"iamApproved", false}}));
  return std::unexpected(std::move(denied));
}

Answer<> Qualify(Request& request, std::string_view prefix) {
  ApplyGrant(request.caller.ceilings(), request.call.ceilings);
  absl::StatusOr<job::v1::Job> job = request.operation->Qualify(request.call);
  if (!job.ok())
    return Refuse(ProblemKind::kInvalid, "invalid_request",
                  absl::StrCat(prefix, job.status().message()));
  request.job = *std::move(job);
  return {};
}

}  // namespace tollbox::gateway
