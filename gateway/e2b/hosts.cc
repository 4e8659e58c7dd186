#include "gateway/e2b/hosts.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "gateway/e2b/sandbox.h"
#include "gateway/overload/admission.h"
#include "libs/text/text.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::e2b {

Task<Answer<std::unique_ptr<http::Upstream>>> Hosts::Connect(const Origin& origin,
                                                             std::stop_token stop) const {
  const std::string label = PortLabel(backend_.ports, backend_.pipeline.settings().public_url,
                                      FindHeader(origin.headers, "host"))
                                .value_or("");
  const std::pair<std::string, std::string> parts = absl::StrSplit(label, absl::MaxSplits('-', 1));
  int port = 0;
  // A private port's secret, unlike an id, has no dash.
  if (!absl::SimpleAtoi(parts.first, &port) || !parts.second.contains('-'))
    co_return co_await proxy_.Connect(origin, std::move(stop));
  Answer<Session> session = co_await FindSandbox(origin, text::ToValidUtf8(parts.second));
  if (!session && KindOf(session.error()) == ProblemKind::kNotFound)
    co_return co_await proxy_.Connect(origin, std::move(stop));
  CO_RETURN_IF_REFUSED(session);

  Sandbox sandbox(backend_, origin, *std::move(session));
  CO_RETURN_IF_REFUSED(co_await sandbox.Wake());
  session::v1::FindPortRequest find;
  find.set_session_id(sandbox.session().id());
  find.set_port(port);
  auto open = co_await backend_.client.services().iam.Ask<session::v1::FindPortResponse>(find);
  CO_RETURN_IF_REFUSED(open);
  if (open->has_session())
    co_return co_await proxy_.Dial(origin, sandbox.session(), port, open->job_id(), stop);
  // Only to see that something listens, so that a scan of ports costs their owner nothing.
  CO_RETURN_IF_REFUSED(co_await proxy_.Dial(origin, sandbox.session(), port, "", stop));

  const bool is_public =
      backend_.options.public_ports && sandbox.session().terms().sdk().public_ports();
  Request opening =
      sandbox.JobRequest(operations::SandboxPort(), {{"port", port}, {"public", is_public}});
  // So that requests which race open it once.
  opening.idempotency_key = absl::StrCat(sandbox.session().id(), " port ", port);
  CO_RETURN_IF_REFUSED(co_await sandbox.Run(std::move(opening)));
  // That was a replay if its owner has closed the port since.
  open = co_await backend_.client.services().iam.Ask<session::v1::FindPortResponse>(find);
  CO_RETURN_IF_REFUSED(open);
  if (open->has_session())
    co_return co_await proxy_.Dial(origin, sandbox.session(), port, open->job_id(), stop);
  co_return Refuse(ProblemKind::kNotFound, "not_found", "This port was closed.");
}

Task<Answer<Session>> Hosts::FindSandbox(const Origin& origin, std::string id) const {
  const std::string_view token = FindHeader(origin.headers, "e2b-traffic-access-token");
  if (!token.empty()) {
    const SessionRef named = {.id = std::move(id),
                              .token = std::string(token),
                              .token_kind = session::v1::TOKEN_KIND_TRAFFIC};
    co_return co_await backend_.client.Find(job::v1::Caller(), named);
  }
  Session session;
  session.set_id(std::move(id));
  if (backend_.options.public_ports)
    CO_RETURN_IF_REFUSED(co_await backend_.client.Refresh(session));
  if (session.terms().sdk().public_ports()) co_return session;
  co_return Refuse(ProblemKind::kNotFound, "not_found", "This sandbox has no public ports.");
}

}  // namespace tollbox::gateway::e2b
