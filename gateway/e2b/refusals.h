#pragma once

#include <string_view>

#include "gateway/http/message.h"

// How our refusals are written for the SDKs, which read each of their APIs' errors differently.
namespace tollbox::gateway::e2b {

// For something that E2B has and we do not, such as "volumes".
std::unexpected<Problem> NotOffered(std::string_view feature, std::string_view cure);
std::unexpected<Problem> Invalid(std::string_view detail);

// Its sandbox has ended, or is paused.
bool IsNotRunning(const Problem& problem);

// For the routes that take the API key: `{code, message}`, with the status as its code.
http::Response ApiRefusal(const Problem& problem);
// The same for plain routes in a sandbox, where 502 means that it is not running.
http::Response SandboxRefusal(const Problem& problem);
// For a Connect call with one reply.
http::Response CallRefusal(const Problem& problem);
// `{code, message}` with a word as its code, as Connect has it.
json::Value ConnectError(const Problem& problem);

}  // namespace tollbox::gateway::e2b
