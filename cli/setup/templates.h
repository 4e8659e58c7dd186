#pragma once

#include <filesystem>
#include <string>

// The files that `tollbox init` writes.
namespace tollbox::cli {

struct Answers {
  bool selling = false;
  std::string listen;
  // Empty only in-house.
  std::string public_url;
  // These three are only for selling.
  std::string pay_to;
  std::string network;
  std::string rpc_url;
};

// tollbox.yaml. A line that starts with "# " explains, and one with a bare "#" is a setting that
// works once that is removed.
std::string ConfigText(const Answers& answers);

// tollbox.service, which runs `program` on the config and data in `folder`. Paths are absolute.
std::string UnitText(const std::filesystem::path& program, const std::filesystem::path& folder,
                     const std::string& user);

}  // namespace tollbox::cli
