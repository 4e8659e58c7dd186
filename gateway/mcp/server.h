#pragma once

#include <memory>
#include <vector>

#include "gateway/agent/agent.h"
#include "gateway/http/router.h"
#include "gateway/mcp/protocol.h"
#include "gateway/mcp/settings.h"
#include "gateway/mcp/tools/handles.h"
#include "gateway/mcp/tools/tool.h"
#include "gateway/pipeline/pipeline.h"

namespace tollbox::gateway::mcp {

// The MCP door. It keeps nothing between messages, so any gateway can answer any. Thread-safe.
class Server {
 public:
  // Work that outlasts its call runs in `scope`.
  Server(Settings settings, Pipeline& pipeline, Sessions& sessions, const Services& services,
         Scope& scope);
  Server(const Server&) = delete;

  // This object must outlive the router.
  void AddTo(http::Router& router) const;

 private:
  Task<Answer<http::Response>> Serve(http::Request request) const;
  Task<http::Response> ServeBatch(const json::Array& batch, const Origin& origin,
                                  const Answer<job::v1::Caller>& caller) const;
  Task<http::Response> ServeMessage(const Message& message, Origin origin,
                                    Answer<job::v1::Caller> caller) const;
  Task<Answer<http::Response>> Dispatch(const Message& message, Origin origin,
                                        job::v1::Caller caller) const;
  Task<Answer<json::Value>> ListTools(job::v1::Caller caller) const;
  Task<Answer<http::Response>> CallTool(const Message& message, Origin origin,
                                        job::v1::Caller caller) const;

  const Settings settings_;
  Pipeline& pipeline_;
  const Services& services_;
  const Handles handles_;
  const std::unique_ptr<agent::Agent> agent_;
  std::vector<Tool> tools_;
};

}  // namespace tollbox::gateway::mcp
