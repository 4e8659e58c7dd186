#pragma once

#include <string>

namespace tollbox::files {

// The authorities that outgoing HTTPS trusts: $SSL_CERT_FILE, or else an installed tree's
// share/cacert.pem. Empty in a build, where libcurl knows the toolchain's own.
const std::string& TrustedCertificates();

}  // namespace tollbox::files
