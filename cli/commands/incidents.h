#pragma once

#include <memory>

#include "cli/command.h"

namespace tollbox::cli {

std::unique_ptr<Command> MakeSessionsListCommand();
std::unique_ptr<Command> MakeSessionsKillCommand();
std::unique_ptr<Command> MakeBlockCommand();
std::unique_ptr<Command> MakeUnblockCommand();
std::unique_ptr<Command> MakePauseCommand();
std::unique_ptr<Command> MakeResumeCommand();
std::unique_ptr<Command> MakeRestrictionsCommand();

}  // namespace tollbox::cli
