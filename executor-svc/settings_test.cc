#include "executor-svc/settings.h"

#include "common/testing/support.h"

namespace tollbox::executor {
namespace {

using test::Must;

absl::StatusOr<Settings> Read(const std::string& yaml, int64_t available_mib = 16 << 10) {
  const test::TemporaryFolder folder;
  const config::Section root =
      Must(config::Section::Load(std::array{folder.Write("a.yaml", yaml)}));
  const config::Section section = root.Child("executor");
  Settings settings = Settings::Read(root, section, "/prefix", available_mib << 20);
  ABSL_RETURN_IF_ERROR(section.Finish());
  return settings;
}

TEST(Settings, GvisorIsTheDefaultUnlessNoStrangerCanPay) {
  EXPECT_TRUE(Must(Read("payment: {network: base}")).always_gvisor);
  EXPECT_TRUE(Must(Read("executor: {slots: 1}")).always_gvisor);
  EXPECT_FALSE(Must(Read("payments: off")).always_gvisor);
  EXPECT_FALSE(Must(Read("payment: {chain_instance: local}")).always_gvisor);
  EXPECT_FALSE(Must(Read("executor: {launcher: namespaces}")).always_gvisor);
  EXPECT_TRUE(Must(Read("{payments: off, executor: {launcher: gvisor}}")).always_gvisor);
}

TEST(Settings, TheZygoteCanBeTurnedOff) {
  EXPECT_TRUE(Must(Read("payments: off")).zygote);
  EXPECT_FALSE(Must(Read("executor: {zygote: off}")).zygote);
}

TEST(Settings, KvmCanBeTurnedOff) {
  EXPECT_TRUE(Must(Read("payments: off")).kvm);
  EXPECT_FALSE(Must(Read("executor: {kvm: off}")).kvm);
}

TEST(Settings, NetworkIsOffAPresetOrAList) {
  const auto hosts = [](const char* value) {
    return Must(Read(absl::StrCat("executor: {network: ", value, "}"))).outbound.hosts.hosts();
  };
  for (const char* none : {"null", "off", "[]"}) EXPECT_THAT(hosts(none), testing::IsEmpty());
  EXPECT_THAT(hosts("packages"),
              testing::ElementsAre("pypi.org", "files.pythonhosted.org", "registry.npmjs.org"));
  EXPECT_EQ(hosts("[packages, github.com]").size(), 4);
}

TEST(Settings, AnOciImageIsAReferenceOrAnArchive) {
  const auto source = [](const char* value) {
    return Must(Read(absl::StrCat("executor: {images: {a: {oci: '", value, "'}}}")))
        .images.listed.at("a")
        .at(1);
  };
  EXPECT_EQ(source("python:3.13"), "python:3.13");
  EXPECT_EQ(source("docker://a.example:5000/b@sha256:0f"), "a.example:5000/b@sha256:0f");
  EXPECT_EQ(source("/my images/a"), "/my images/a");
  EXPECT_THAT(source("images/a.tar.gz"), testing::MatchesRegex("/.+/images/a.tar.gz"));
}

TEST(Settings, OneCallerNeverHasAllOfSeveralSlots) {
  EXPECT_EQ(Must(Read("executor: {slots: 2}")).capacity.slots_per_caller, 1);
  EXPECT_EQ(Must(Read("executor: {slots: 8}")).capacity.slots_per_caller, 6);
}

TEST(Settings, ASmallMachineServesJobsAndSessionsWithinItsMemory) {
  constexpr int64_t kSandbox = (512 + 48) << 20;
  // What the kernel leaves of 1, 2 and 3 GiB, and how many sandboxes and sessions that holds.
  const std::tuple<int, int, int> machines[] = {{960, 1, 0}, {1970, 2, 1}, {2980, 3, 2}};
  for (const auto& [mebibytes, sandboxes, sessions] : machines) {
    const Settings settings = Must(Read("executor: {launcher: gvisor}", mebibytes));
    const Capacity& capacity = settings.capacity;
    EXPECT_NEAR(settings.memory_bytes >> 20, mebibytes * 2.0 / 3, 1);
    EXPECT_LT(capacity.memory_bytes + capacity.pool * (int64_t{48} << 20), settings.memory_bytes);
    EXPECT_EQ(capacity.memory_bytes / kSandbox, sandboxes) << mebibytes;
    EXPECT_EQ(capacity.sessions, sessions) << mebibytes;
    EXPECT_EQ(capacity.pool > 0, sandboxes > 1) << mebibytes;
  }
  EXPECT_EQ(Must(Read("executor: {memory_mib: 1024, pool: 999}")).capacity.pool, 5);
}

TEST(Settings, MistakesNameTheirKey) {
  const std::pair<const char*, const char*> cases[] = {
      {"launcher: docker", "gvisor or namespaces"},
      {"memory_mib: 99999", "memory_mib"},
      {"network: on", "packages"},
      {"images: {default: [a]}", "other than default"},
      {"images: {../a: [a]}", "needs a name"},
      {"images: {a: {}}", "oci"},
      {"images: {a: {oci: 'https://a/b'}}", "must be a reference"},
      {"images: {a: {oci: --insecure}}", "must be a reference"},
      {"images: {a: {oci: b, tag: c}}", "tag"},
      {"images: {a: []}", "must list"},
      {"images: {a: ['other::a']}", "conda-forge"},
      {"images: {a: [--file]}", "conda-forge"}};
  for (const auto& [line, complaint] : cases) {
    EXPECT_THAT(Read(absl::StrCat("executor: {", line, "}")),
                test::FailsWith(absl::StatusCode::kInvalidArgument, complaint));
  }
}

}  // namespace
}  // namespace tollbox::executor
