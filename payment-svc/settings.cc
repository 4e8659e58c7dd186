#include "payment-svc/settings.h"

#include <absl/status/status_macros.h>

#include "common/service/network.h"
#include "payment-svc/rails/rails.h"

namespace tollbox::payment {

absl::StatusOr<Settings> Settings::Read(const config::Section& root, const config::Section& section,
                                        const std::shared_ptr<tls::Identity>& identity) {
  Settings settings{
      .database_url = section.TextOrSecret("database_url").value_or(""),
      .ledger_address = service::ReadPeer(section, "ledger", identity),
      .prices = PriceList::Read(section.Child("prices")),
      .lease = section.Duration("lease", absl::Seconds(10)),
      .settle_timeout = section.Duration("settle_timeout", absl::Seconds(20)),
      .failure_budget = section.Integer("failure_budget", 20, {}),
  };
  settings.retention =
      absl::Hours(24) * section.Integer("retention_days", 0, {.min = 3, .max = 10'000});
  if (settings.database_url.empty()) section.Reject("database_url", "is required");
  if (settings.settle_timeout > absl::Seconds(90)) {
    section.Reject("settle_timeout", "must be at most 90s");
  }
  if (root.Flag("payments", true)) {
    settings.rails = Rails::Configure(section);
  } else {
    // So that one line switches selling off.
    for (const std::string& key : section.Keys()) section.Ignore(key);
  }
  ABSL_RETURN_IF_ERROR(section.Finish());
  return settings;
}

}  // namespace tollbox::payment
