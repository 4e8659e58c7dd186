#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "gateway/sessions/jobs/session_work.h"
#include "libs/crypto/crypto.h"

namespace tollbox::gateway {
namespace {

constexpr size_t kPortSecretBytes = 16;

class PortWork final : public SessionWork {
 public:
  PortWork(Target target, const PortSettings& ports, std::string public_url)
      : SessionWork(std::move(target)), ports_(ports), public_url_(std::move(public_url)) {}

  bool IsIdempotent() const override { return true; }

  Task<Outlook> Foresee(const Request& request) override {
    if (!ports_.domain.empty()) co_return co_await SessionWork::Foresee(request);
    co_return {.obstacle = MakeProblem(ProblemKind::kUnsupported, "no_port_domain",
                                       "This server has no domain for ports. Its operator must set "
                                       "gateway.ports.domain.")};
  }

 private:
  Task<Answer<>> Examine(const Request& request) override {
    if (ActingCaller(request.caller, placed()).network() != job::v1::NETWORK_PERMISSION_DENIED) {
      co_return co_await SessionWork::Examine(request);
    }
    co_return std::unexpected(NoNetwork("open no port"));
  }

  Task<Answer<job::v1::Outcome>> Perform(const Assignment& assignment) override {
    const json::Value& arguments = assignment.request.call.arguments;
    const bool is_public = arguments["public"] == true;
    session::v1::OpenPortRequest request;
    request.set_session_id(placed().id());
    request.set_job_id(assignment.job_id);
    request.set_port(static_cast<int>(arguments["port"].AsInteger().value_or(0)));
    request.set_name(absl::StrCat(
        request.port(), "-",
        is_public ? placed().id() : absl::BytesToHexString(crypto::RandomBytes(kPortSecretBytes))));
    auto opened = co_await client_.services().iam.Ask<session::v1::OpenPortResponse>(request);
    co_await Cancel(assignment);
    CO_RETURN_IF_REFUSED(opened);
    placed() = opened->session();
    CO_RETURN_IF_REFUSED(CheckOpen(placed()));
    co_return OutcomeOf(json::Object{{"port", request.port()},
                                     {"public", is_public},
                                     {"url", PortUrl(ports_, public_url_, request.name())}});
  }

  const PortSettings& ports_;
  const std::string public_url_;
};

}  // namespace

std::shared_ptr<Work> MakePort(Target target, const PortSettings& ports, std::string public_url) {
  return std::make_shared<PortWork>(std::move(target), ports, std::move(public_url));
}

}  // namespace tollbox::gateway
