#include "common/testing/support.h"

#include <absl/log/absl_check.h>

#include <cstdlib>

#include "common/files/files.h"

namespace tollbox::test {

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "tollbox-test-XXXXXX";
  ABSL_PCHECK(mkdtemp(name.data()) != nullptr);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::Write(std::string_view name,
                                             std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  ABSL_CHECK_OK(files::WriteAtomically(file, content));
  return file;
}

std::optional<std::filesystem::path> FindTestSet(std::string_view name) {
  const char* folder = std::getenv("TOLLBOX_TEST_DATA");
  if (folder == nullptr) return std::nullopt;
  std::filesystem::path path = std::filesystem::path(folder) / name;
  if (!std::filesystem::is_directory(path)) return std::nullopt;
  return path;
}

}  // namespace tollbox::test
