#include "payment-svc/accounts/settings.h"

#include "libs/evm/dollars.h"

namespace tollbox::payment {
namespace {

// The defaults are version 1.3.0 of MetaMask's framework, on Base and Base Sepolia alike.
erc7710::Contracts ReadContracts(const config::Section& section) {
  const auto read = [&](std::string_view key, std::string_view deployed) {
    const std::optional<evm::Address> address = evm::Address::Parse(section.Text(key, deployed));
    if (!address) section.Reject(key, "must be an address: 0x and 40 hex digits");
    return address.value_or(evm::Address());
  };
  return {
      read("DelegationManager", "0xdb9B1e94B5b69Df7e401DDbedE43491141047dB3"),
      read("ERC20PeriodTransferEnforcer", "0x474e3Ae7E169e940607cC624Da8A15Eb120139aB"),
      read("ValueLteEnforcer", "0x92Bf12322527cAA612fd31a0e810472BBB106A8F"),
      read("TimestampEnforcer", "0x1046bb45C8d673d4ea75321280DB34899413c069"),
      read("NonceEnforcer", "0xDE4f2FAC4B3D87A1d9953Ca5FC09FCa7F366254f"),
      read("RedeemerEnforcer", "0xE144b0b2618071B4E56f746313528a669c7E65c5"),
      read("AllowedCalldataEnforcer", "0xc2b0d624c1c4319760C96503BA27C347F3260f55"),
  };
}

}  // namespace

AllowanceSettings AllowanceSettings::Read(const config::Section& section) {
  const std::optional<int64_t> max_debt = evm::ParseDollars(section.Text("max_debt", "0.50"));
  if (!max_debt) section.Reject("max_debt", "must be dollars, such as 0.50, or 0 to take none");
  return {.contracts = ReadContracts(section.Child("contracts")),
          .max_debt = max_debt.value_or(0),
          .redeem_after = section.Duration("redeem_after", absl::Hours(1))};
}

}  // namespace tollbox::payment
