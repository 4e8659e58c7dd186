#pragma once

#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "common/rpc/peer.h"

// gRPC's credentials for an identity. New connections use whatever it holds by then.
namespace tollbox::rpc {

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentialsFor(const Peer& peer);

// Plain text if there is no identity. A mutual one turns away clients that lack a certificate.
std::shared_ptr<grpc::ServerCredentials> ServerCredentialsFor(tls::Identity* identity);

}  // namespace tollbox::rpc
