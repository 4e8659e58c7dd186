#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "libs/text/text.h"
#include "operations/tools/tool.h"
#include "operations/tools/tools.h"

namespace tollbox::operations {
namespace {

constexpr std::string_view kAlgorithms[] = {"sha256",     "sha1",     "sha224",   "sha384",
                                            "sha512",     "sha3-256", "sha3-512", "keccak256",
                                            "blake2b512", "md5"};

// People write SHA-256, sha256 and sha_256.
std::string Simplified(std::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"-", ""}, {"_", ""}});
}

absl::StatusOr<job::v1::Job> Plan(const Call& call) {
  const json::Value& asked = call.arguments["algorithm"];
  const std::string wanted = Simplified(asked.IsNull() ? kAlgorithms[0] : asked.Text());
  for (const std::string_view algorithm : kAlgorithms) {
    if (Simplified(algorithm) != wanted) continue;
    return ToolJob(json::Object{{"input", call.arguments["input"]}, {"algorithm", algorithm}},
                   call.dry_run);
  }
  return absl::InvalidArgumentError(absl::StrCat("algorithm must be one of ",
                                                 absl::StrJoin(kAlgorithms, ", "), ", not ",
                                                 text::Quote(asked.Text()), "."));
}

}  // namespace

Operation HashGenerate() {
  Operation tool = Tool("hash_generate", "Hashes text and gives the digest in hex.", R"({
    "type": "object",
    "required": ["input"],
    "properties": {
      "input": {"type": "string", "description": "The text, which is hashed as UTF-8."},
      "algorithm": {
        "type": "string",
        "default": "sha256",
        "description": "sha256, sha1, sha224, sha384, sha512, sha3-256, sha3-512, keccak256, blake2b512 or md5."
      }
    }
  })",
                        R"({"input": "hello"})");
  tool.plan = Plan;
  return tool;
}

}  // namespace tollbox::operations
