#pragma once

#include <memory>
#include <string>

#include "gateway/http/message.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/sessions/sessions.h"

// What all routes that run a job share.
namespace tollbox::gateway::rest {

inline constexpr size_t kMaxJsonBytes = 2 << 20;

// Gives a request that lacks only its operation and arguments. An empty body that brings no payment
// is quoted the price of `quoted`, unless that is null.
Task<Answer<Request>> ReadJobRequest(const Pipeline& pipeline, const operations::Operation* quoted,
                                     http::Request received);

// The result in its envelope, as one line of JSON.
std::string ReplyText(const Request& request, const Reply& reply);

// Runs the job. Its reply is server-sent events, if the client wants those and the job streams.
Task<Answer<http::Response>> RespondWith(Pipeline& pipeline, Request request, Pipeline::Runner run);

bool WantsEvents(const Origin& origin);
// A job's feed as server-sent events: `start`, `stdout` and `stderr`, and last `result` or `error`.
// A refusal that comes before the command starts is given as itself, so that stock clients can pay.
Task<Answer<http::Response>> StreamEvents(Request request, std::shared_ptr<Feed> feed);
// The same but for `start`, of a command that runs already.
http::Response FollowEvents(Sessions::Follower follower);

}  // namespace tollbox::gateway::rest
