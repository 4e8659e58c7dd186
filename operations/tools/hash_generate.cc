#include "operations/tools/tool.h"
#include "operations/tools/tools.h"

namespace tollbox::operations {

Operation HashGenerate() {
  return Tool("hash_generate", "Hashes text and gives the digest in hex.", R"({
    "type": "object",
    "required": ["input"],
    "properties": {
      "input": {"type": "string", "description": "The text, which is hashed as UTF-8."},
      "algorithm": {
        "type": "string",
        "default": "sha256",
        "enum": ["sha256", "sha1", "sha224", "sha384", "sha512", "sha3-256", "sha3-512",
                 "keccak256", "blake2b512", "md5"]
      }
    }
  })",
              R"({"input": "hello"})");
}

}  // namespace tollbox::operations
