#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <vector>

#include "payment-svc/rails/core/rail.h"

namespace tollbox::payment {

// The rails that the operator has turned on, and the protocols in which they are offered. The rest
// of the service knows them only through this. Thread-safe.
class Rails {
 public:
  // Reads the `payment` section, and notes its faults there.
  static RailsConfig Configure(const config::Section& payment);
  // With no config, payments are off and there are none. It fails if the config does not fit a
  // rail; one that is down is checked when it is back. `config` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Rails>> Open(const std::optional<RailsConfig>& config,
                                                     postgres::Database& database,
                                                     Settlements& settlements,
                                                     telemetry::Registry& metrics,
                                                     const Clock& clock);

  const std::vector<std::unique_ptr<Rail>>& all() const { return rails_; }
  const std::vector<DirectRail*>& direct() const { return direct_; }
  std::vector<Charge> Charges() const;
  // REQUIRES, for these three: there is a rail.
  const ChainSettings& chain() const { return chain_->settings(); }
  Breakers& breakers() const { return *breakers_; }
  const Node& node() const { return chain_->node(); }
  // Binds the challenges that are issued and not stored. Every replica has the same.
  const std::string& challenge_secret() const { return challenge_secret_; }

  // These three give null if there is none, as for a rail that is no longer configured.
  DirectRail* Named(std::string_view name) const;
  DirectRail* ForMethod(std::string_view method) const;
  template <typename Interface>
  Interface* Implementing() const {
    for (const auto& rail : rails_) {
      if (auto* found = dynamic_cast<Interface*>(rail.get())) return found;
    }
    return nullptr;
  }

  // The one 402 that serves every client.
  Problem Offer(const Quote& quote, std::string_view detail) const;
  // Null if the headers hold no payment.
  const Protocol* ProtocolIn(const Headers& headers) const;
  // Answers in the protocol, and by the transport, that the request used.
  Headers Acknowledge(const Payment& paid, const Headers& request_headers) const;

 private:
  std::unique_ptr<Chain> chain_;
  std::unique_ptr<Breakers> breakers_;
  std::string challenge_secret_;
  std::vector<std::unique_ptr<Rail>> rails_;
  std::vector<DirectRail*> direct_;
  std::vector<std::unique_ptr<Protocol>> protocols_;
};

}  // namespace tollbox::payment
