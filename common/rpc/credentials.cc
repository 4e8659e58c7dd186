#include "common/rpc/credentials.h"

#include <grpcpp/security/tls_credentials_options.h>

#include <cstdlib>

#include "common/files/files.h"
#include "common/telemetry/log.h"
#include "common/tls/identity.h"

namespace tollbox::rpc {
namespace {

using namespace grpc::experimental;

std::shared_ptr<InMemoryCertificateProvider> ProviderFor(tls::Identity& identity) {
  auto provider = std::make_shared<InMemoryCertificateProvider>();
  identity.Watch([provider](const tls::Material& material) {
    absl::Status status = provider->UpdateIdentityKeyCertPair(
        std::vector<IdentityKeyOrSignerCertPair>{{material.key, material.certificate}});
    if (!material.roots.empty()) status.Update(provider->UpdateRoot(material.roots));
    if (!status.ok()) log::Error("gRPC refused a certificate", {{"cause", status}});
    return true;
  });
  return provider;
}

// gRPC has a variable of its own for this, but other tools have taught people OpenSSL's.
std::shared_ptr<grpc::ChannelCredentials> PublicTls() {
  grpc::SslCredentialsOptions options;
  if (const char* file = std::getenv("SSL_CERT_FILE")) {
    options.pem_root_certs = files::Read(file).value_or("");
  }
  return grpc::SslCredentials(options);
}

}  // namespace

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentialsFor(const Peer& peer) {
  if (peer.identity == nullptr) {
    return peer.addresses.front().starts_with("https://") ? PublicTls()
                                                          : grpc::InsecureChannelCredentials();
  }
  const auto provider = ProviderFor(*peer.identity);
  TlsChannelCredentialsOptions options;
  options.set_identity_certificate_provider(provider);
  options.set_root_certificate_provider(provider);
  options.set_min_tls_version(TLS1_3);
  return TlsCredentials(options);
}

std::shared_ptr<grpc::ServerCredentials> ServerCredentialsFor(tls::Identity* identity) {
  if (identity == nullptr) return grpc::InsecureServerCredentials();
  const auto provider = ProviderFor(*identity);
  TlsServerCredentialsOptions options = TlsServerCredentialsOptions::Create(provider).value();
  if (identity->mutual()) {
    options.set_root_certificate_provider(provider);
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    options.set_min_tls_version(TLS1_3);
  }
  return TlsServerCredentials(options);
}

}  // namespace tollbox::rpc
