#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace tollbox::cli {

// Parses the arguments, runs the command that they name, and gives the exit code.
int RunCommandLine(std::vector<std::string> arguments, std::ostream& out, std::ostream& err);

}  // namespace tollbox::cli
