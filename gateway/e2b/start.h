#pragma once

#include <string>
#include <string_view>

#include "gateway/e2b/exchange.h"

// What a create asks for, in our terms, and what it is told.
namespace tollbox::gateway::e2b {

// What the SDKs are told of the agent in a sandbox. They themselves refuse what came later: file
// metadata, entries in a watch's events, and network mounts.
inline constexpr std::string_view kAgentVersion = "0.6.1";

// A sandbox's terms.
struct StartPlan {
  // Those of sandbox_start, but for its time.
  json::Value arguments;
  session::v1::SdkOptions sdk;
};

// A create's body. It refuses by name whatever would not be honoured.
Answer<StartPlan> ReadCreate(const json::Value& body, const Options& options);
// The same terms as a session's own, with its files from a snapshot.
StartPlan PlanFork(const Session& original, std::string_view snapshot_id);
// A body's `timeout`, or the SDKs' default.
Answer<absl::Duration> ReadTimeout(const json::Value& body);

// A template is the name of an image or a snapshot, and then perhaps a colon and a size.
struct Template {
  static Template Parse(std::string_view written);

  // E2B's own two are given as our images.
  std::string name;
  // Null if it names none.
  json::Value size;
};

// Buys a session, and gives what Connection does.
Replying Start(const ApiRequest& request, StartPlan plan, std::string idempotency_key = "");
// Records the session's tokens, and gives them with all else that a client needs to use it.
Replying Connection(const ApiRequest& request, const Session& session);

}  // namespace tollbox::gateway::e2b
