#include "cli/bridge/bridge.h"

#include <absl/strings/str_split.h>

#include <sstream>

#include "common/files/files.h"
#include "common/testing/support.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;
using test::Must;
using testing::HasSubstr;

class SharedFolderTest : public testing::Test {
 protected:
  SharedFolderTest() {
    fs::create_directories(inside_);
    EXPECT_TRUE(files::WriteAtomically(outside_ / "private", "secret").ok());
    fs::create_symlink(outside_ / "private", inside_ / "file-link");
    fs::create_directory_symlink(outside_, inside_ / "folder-link");
  }

  test::TemporaryFolder temporary_;
  const fs::path outside_ = fs::canonical(temporary_.path());
  const fs::path inside_ = outside_ / "shared";
};

TEST_F(SharedFolderTest, NoPathLeadsOut) {
  const SharedFolder folder = Must(SharedFolder::Open(inside_));
  for (const std::string& path :
       {std::string("../private"), std::string("folder-link/private"),
        (outside_ / "private").string(), (inside_ / "../private").string(), std::string()}) {
    EXPECT_FALSE(folder.Read(path).ok()) << path;
    EXPECT_FALSE(folder.Write(path, "changed", /*overwrite=*/true).ok()) << path;
  }
  EXPECT_THAT(folder.Read("file-link").status().message(), HasSubstr("link"));
  // The link itself is replaced.
  EXPECT_TRUE(folder.Write("file-link", "changed", /*overwrite=*/true).ok());
  EXPECT_EQ(Must(files::Read(outside_ / "private")), "secret");
}

TEST_F(SharedFolderTest, ReplacesAFileOnlyWhenAsked) {
  const SharedFolder folder = Must(SharedFolder::Open(inside_));
  EXPECT_TRUE(folder.Write("out/plot.png", "one", false).ok());
  EXPECT_THAT(folder.Write("out/plot.png", "two", false).message(), HasSubstr("overwrite"));
  EXPECT_EQ(Must(folder.Read((inside_ / "out/plot.png").string())), "one");
  EXPECT_THAT(folder.Read("out/plot.jpg").status().message(), testing::EndsWith("holds plot.png"));
}

TEST(Bridge, AnswersEveryRequestWhenTheGatewayIsDown) {
  Gateway gateway{.url = "http://127.0.0.1:1"};
  gateway.transport = [](const http_client::Request&) { return absl::UnavailableError("refused"); };
  Upstream upstream(gateway, nullptr);
  std::istringstream in(R"(not json
{"jsonrpc": "2.0", "method": "notifications/initialized"}

{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
[{"jsonrpc": "2.0", "method": "notifications/x"}, {"jsonrpc": "2.0", "id": 3, "method": "ping"}]
{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "exec", "_meta": 5}})");
  std::ostringstream out;
  ServeBridge(in, out, upstream, nullptr);

  const std::vector<std::string> lines = absl::StrSplit(out.str(), '\n', absl::SkipEmpty());
  EXPECT_THAT(lines, testing::UnorderedElementsAre(HasSubstr(R"("id":null,"error":{"code":-32700)"),
                                                   HasSubstr(R"("id":1,"error":{"code":-32603)"),
                                                   HasSubstr(R"([{"jsonrpc":"2.0","id":3,"error")"),
                                                   HasSubstr(R"("isError":true)")));
}

}  // namespace
}  // namespace tollbox::cli
