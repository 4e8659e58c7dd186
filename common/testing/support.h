#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/match.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace tollbox::test {

// The value, or a failed test.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

inline absl::Status StatusOf(absl::Status status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a Status or StatusOr by its code and a part of its message.
MATCHER_P2(FailsWith, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && absl::StrContains(status.message(), text);
}

// A folder that is removed afterwards.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path Write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

// A public test set in the folder that TOLLBOX_TEST_DATA names, if it is there.
std::optional<std::filesystem::path> FindTestSet(std::string_view name);

}  // namespace tollbox::test

#define ASSERT_OK(result) ASSERT_EQ(::tollbox::test::StatusOf(result), absl::OkStatus())
#define EXPECT_OK(result) EXPECT_EQ(::tollbox::test::StatusOf(result), absl::OkStatus())

// Declares `folder` as the path of a public test set, or skips the test and says why.
#define REQUIRE_TEST_SET(folder, name)                                             \
  if (!::tollbox::test::FindTestSet(name)) {                                       \
    GTEST_SKIP() << "The test set " << (name) << " is not in $TOLLBOX_TEST_DATA."; \
  }                                                                                \
  const std::filesystem::path folder = *::tollbox::test::FindTestSet(name)
