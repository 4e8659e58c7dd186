#include "gateway/sessions/client/port_address.h"

#include "common/testing/support.h"

namespace tollbox::gateway {
namespace {

TEST(PortAddress, OnlyAHostBelowTheDomainIsAPorts) {
  const auto label = [](std::string_view host) {
    return PortLabel({.domain = "box.dev"}, "https://API.box.dev:8443/base", host);
  };
  for (const char* host : {"80-a.box.dev", "80-A.BOX.dev", "80-a.box.dev:1", "80-a.box.dev.:1"}) {
    EXPECT_EQ(label(host), "80-a") << host;
  }
  EXPECT_EQ(label("a.b.box.dev"), "a.b");
  for (const char* host : {"", "box.dev", "box.dev.", "api.box.dev", "api.box.dev.:1",
                           "80-a.toolbox.dev", "80-a.box.dev.com", "[::1]:80"}) {
    EXPECT_EQ(label(host), std::nullopt) << host;
  }
  EXPECT_EQ(PortLabel({}, "http://127.0.0.1", "80-a.."), std::nullopt);
}

TEST(PortAddress, AUrlHasThePublicSchemeAndPort) {
  const PortSettings settings{.domain = "box.dev"};
  EXPECT_EQ(PortUrl(settings, "https://example.com/base", "80-a"), "https://80-a.box.dev");
  EXPECT_EQ(PortUrl(settings, "http://[::1]:8402", "80-a"), "http://80-a.box.dev:8402");
}

TEST(PortAddress, TheDomainMustBeAName) {
  const test::TemporaryFolder scratch;
  const auto read = [&](const std::string& domain) -> absl::StatusOr<std::string> {
    const std::array files = {scratch.Write("ports.yaml", "domain: '" + domain + "'")};
    const config::Section section = test::Must(config::Section::Load(files));
    const PortSettings settings = ReadPortSettings(section);
    if (const absl::Status faults = section.Finish(); !faults.ok()) return faults;
    return settings.domain;
  };
  EXPECT_EQ(test::Must(read("Box.dev.")), "box.dev");
  for (const char* domain : {"*.box.dev", "https://box.dev", "box.dev:80", ".dev", "127.0.0.1"}) {
    EXPECT_THAT(read(domain), test::FailsWith(absl::StatusCode::kInvalidArgument, "domain"));
  }
}

}  // namespace
}  // namespace tollbox::gateway
