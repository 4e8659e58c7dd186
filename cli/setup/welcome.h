#pragma once

#include <filesystem>
#include <string>

#include "libs/json/value.h"

// What `tollbox up` shows a newcomer. `stack` is the content of local.json.
namespace tollbox::cli {

// Pays for a job from the test wallet and verifies its receipt. Says how that went.
std::string MakeFirstCall(const json::Value& stack);

// Where the stack is, and commands to try. It holds no secret.
std::string Welcome(const json::Value& stack, const std::filesystem::path& data);

}  // namespace tollbox::cli
