#pragma once

#include <string>
#include <vector>

#include "executor-svc/images/image.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

// A command's variables, each as "NAME=value". Its own come first, then those that describe the
// sandbox, then the image's, and last our defaults.
std::vector<std::string> EnvironmentFor(const job::v1::Command& command, const Image& image,
                                        bool network);

// Operations name a program by where the default image has it. This gives where `image` does.
// Any other path, and one that the image has nothing for, stays as it is.
std::string LocateProgram(const Image& image, const std::string& path);

}  // namespace tollbox::executor
