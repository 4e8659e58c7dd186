#include "gateway/pipeline/qualify.h"

#include <absl/strings/str_cat.h>

#include "libs/json/json.h"

namespace tollbox::gateway {

Answer<json::Value> ParseRequest(std::string_view text, std::string_view what) {
  absl::StatusOr<json::Value> value = json::Parse(text);
  if (!value.ok()) {
    return Refuse(400, "invalid_request",
                  absl::StrCat(what, " must be a JSON object: ", value.status().message()));
  }
  if (!value->AsObject()) {
    return Refuse(400, "invalid_request",
                  absl::StrCat(what, " must be a JSON object, not ", value->TypeName(), "."));
  }
  return *std::move(value);
}

Answer<const operations::Operation*> Resolve(absl::StatusOr<const operations::Operation*> found) {
  if (found.ok()) return *found;
  if (!absl::IsPermissionDenied(found.status())) {
    return Refuse(400, "invalid_request", found.status().message());
  }
  Problem denied = MakeProblem(403, "denied", found.status().message());
  denied.set_fields_json(json::Write(json::Object{{"iamApproved", false}}));
  return std::unexpected(std::move(denied));
}

Answer<> Qualify(Request& request, std::string_view prefix) {
  absl::StatusOr<job::v1::Job> job = request.operation->Qualify(request.call);
  if (!job.ok())
    return Refuse(400, "invalid_request", absl::StrCat(prefix, job.status().message()));
  request.job = *std::move(job);
  return {};
}

}  // namespace tollbox::gateway
