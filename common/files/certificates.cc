#include "common/files/certificates.h"

#include <cstdlib>

#include "common/files/files.h"

namespace tollbox::files {
namespace {

std::string Find() {
  if (const char* named = std::getenv("SSL_CERT_FILE"); named != nullptr && *named != '\0') {
    return named;
  }
  const std::filesystem::path bundled = ProgramFolder().parent_path() / "share/cacert.pem";
  std::error_code error;
  return std::filesystem::exists(bundled, error) ? bundled.string() : "";
}

}  // namespace

const std::string& TrustedCertificates() {
  static const std::string path = Find();
  return path;
}

}  // namespace tollbox::files
