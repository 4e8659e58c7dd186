#include "gateway/sessions/client/port_address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <boost/url/parse.hpp>

namespace tollbox::gateway {
namespace {

// A host's name in its one spelling, without its port.
std::string CanonicalHost(std::string_view host) {
  return absl::AsciiStrToLower(absl::StripSuffix(host.substr(0, host.find(':')), "."));
}

bool IsDomainName(std::string_view name) {
  const std::vector<std::string_view> labels = absl::StrSplit(name, '.');
  const auto is_label = [](std::string_view label) {
    return !label.empty() &&
           std::ranges::all_of(label, [](char c) { return absl::ascii_isalnum(c) || c == '-'; });
  };
  // An address has no names below it.
  return std::ranges::all_of(labels, is_label) &&
         !std::ranges::all_of(labels.back(), absl::ascii_isdigit);
}

boost::urls::url_view ParsedUrl(std::string_view url) {
  const auto parsed = boost::urls::parse_uri(url);
  return parsed ? *parsed : boost::urls::url_view();
}

}  // namespace

PortSettings ReadPortSettings(const config::Section& section) {
  PortSettings settings;
  const std::string domain = section.Text("domain", "");
  settings.domain = absl::AsciiStrToLower(absl::StripSuffix(domain, "."));
  if (!domain.empty() && !IsDomainName(settings.domain)) {
    section.Reject("domain", "must be a name with no scheme, port or *, such as example.dev");
  }
  settings.max_bytes =
      section.Integer("max_mib", settings.max_bytes >> 20, {.min = 1, .max = 1 << 30}) << 20;
  return settings;
}

std::string PortUrl(const PortSettings& settings, std::string_view public_url,
                    std::string_view label) {
  const std::string_view port = ParsedUrl(public_url).port();
  return absl::StrCat(public_url.starts_with("https:") ? "https://" : "http://", label, ".",
                      settings.domain, port.empty() ? "" : ":", port);
}

std::optional<std::string> PortLabel(const PortSettings& settings, std::string_view public_url,
                                     std::string_view host) {
  const std::string name = CanonicalHost(host);
  std::string_view label = name;
  const bool is_below = !settings.domain.empty() && absl::ConsumeSuffix(&label, settings.domain) &&
                        absl::ConsumeSuffix(&label, ".");
  if (!is_below || name == CanonicalHost(ParsedUrl(public_url).encoded_host())) return std::nullopt;
  return std::string(label);
}

}  // namespace tollbox::gateway
