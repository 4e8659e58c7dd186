#pragma once

#include <memory>

#include "gateway/http/message.h"
#include "gateway/sessions/feed.h"

namespace tollbox::gateway::rest {

// A job's feed as server-sent events: `start`, `stdout` and `stderr`, and last `result` or `error`.
// A refusal that comes before the command starts is given as itself, so that stock clients can pay.
Task<Answer<http::Response>> StreamEvents(Request request, std::shared_ptr<Feed> feed);

}  // namespace tollbox::gateway::rest
