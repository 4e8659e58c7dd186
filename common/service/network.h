#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/config/config.h"
#include "common/rpc/peer.h"

// The config keys that say how services reach each other. Faults are noted in `section`.
namespace tollbox::service {

// `<service>_address`: one address, or a list.
rpc::Peer ReadPeer(const config::Section& section, std::string_view service,
                   std::shared_ptr<tls::Identity> identity);

// `mtls`, whose certificate must be that of `service`. Null if it is absent.
std::shared_ptr<tls::Identity> ReadMutualTls(const config::Section& section,
                                             std::string_view service);

// `tls`, for a server whose clients have no certificate. Null if it is absent.
std::shared_ptr<tls::Identity> ReadPublicTls(const config::Section& section);

// Whether only this machine can reach a server that listens on `address`.
bool IsLocal(std::string_view address);

}  // namespace tollbox::service
