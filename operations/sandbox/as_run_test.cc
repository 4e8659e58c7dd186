#include "operations/sandbox/as_run.h"

#include "common/testing/support.h"
#include "operations/catalog/catalog.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

json::Value Seen(std::string_view name, std::string_view arguments) {
  const Operation& operation = *test::Must(Find(name));
  const Call call{.arguments = Literal(arguments), .ceilings = {.wall_time = absl::Seconds(5)}};
  return AsRun(operation.schema, call.arguments, test::Must(operation.Qualify(call)));
}

TEST(AsRun, ALimitThatIsLeftOutIsTheMost) {
  const json::Value seen =
      Seen("sandbox.run", R"({"command": ["ls"], "limits": {"processes": 2}})");
  EXPECT_EQ(seen["limits"]["wallTimeMs"], 60'000);
  EXPECT_EQ(seen["limits"]["processes"], 2);
  EXPECT_TRUE(seen["cwd"].IsNull());
}

TEST(AsRun, AShellHasItsOwnFolderImageAndTimeout) {
  EXPECT_EQ(Seen("exec", R"({"command": "ls", "cwd": "/workspace/../tmp/"})"),
            Literal(R"({"command": "ls", "cwd": "/tmp", "image": "default", "timeout_ms": 5000})"));
}

}  // namespace
}  // namespace tollbox::operations
