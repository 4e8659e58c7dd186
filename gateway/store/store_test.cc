#include "gateway/store/store.h"

#include <thread>

#include "common/testing/support.h"

namespace tollbox::gateway {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;
using test::FailsWith;
using test::Must;

class StoreTest : public testing::Test {
 protected:
  absl::StatusOr<StoreSettings> Read(std::string_view yaml) const {
    const std::array files = {scratch_.Write("store.yaml", yaml)};
    const config::Section section = Must(config::Section::Load(files));
    const StoreSettings settings = ReadStoreSettings(section);
    if (const absl::Status faults = section.Finish(); !faults.ok()) return faults;
    return settings;
  }

  const test::TemporaryFolder scratch_;
  const fs::path root_ = scratch_.path() / "store";
  const std::shared_ptr<Store> store_ = Must(Read("folder: store")).store;
};

TEST_F(StoreTest, AFolderKeepsObjectsUntilTheyAreDeletedAndThenIsEmpty) {
  EXPECT_EQ(fs::status(root_).permissions(), fs::perms::owner_all);
  EXPECT_OK(store_->Probe());
  for (const char* name : {"a/1", "a/2", "ab/1"}) ASSERT_OK(store_->Put(name, "old"));
  ASSERT_OK(store_->Put("a/1", "new"));
  EXPECT_EQ(Must(store_->Get("a/1")), "new");
  EXPECT_THAT(Must(store_->List("a")), testing::UnorderedElementsAre("a/1", "a/2"));

  for (const char* name : {"a/1", "a/2", "ab/1", "a/1"}) EXPECT_OK(store_->Delete(name));
  EXPECT_THAT(store_->Get("a/1"), FailsWith(StatusCode::kNotFound, ""));
  EXPECT_THAT(Must(store_->List("a")), testing::IsEmpty());
  EXPECT_TRUE(fs::is_empty(root_));
}

TEST_F(StoreTest, ANameCannotLeaveTheFolder) {
  for (const char* name : {"a", "a/", "/a", "../a", "a/..", "a/b/c"}) {
    EXPECT_THAT(store_->Put(name, ""), FailsWith(StatusCode::kInvalidArgument, "")) << name;
  }
  EXPECT_THAT(store_->List(".."), FailsWith(StatusCode::kInvalidArgument, ""));
}

TEST_F(StoreTest, AFolderThatHasGoneIsNotAnEmptyOne) {
  fs::remove(root_);
  for (const absl::Status& status :
       {store_->Put("a/1", ""), store_->Get("a/1").status(), store_->List("a").status(),
        store_->Delete("a/1"), store_->Probe()}) {
    EXPECT_THAT(status, FailsWith(StatusCode::kUnavailable, "No such file"));
  }
}

TEST_F(StoreTest, APutSurvivesTheDeletionOfItsHoldersLastObject) {
  const auto churn = [&](const std::string& name) {
    for (int round = 0; round < 25; ++round) {
      EXPECT_OK(store_->Put(name, "x"));
      EXPECT_OK(store_->Delete(name));
    }
  };
  const std::jthread first(churn, "a/1"), second(churn, "a/2");
}

TEST_F(StoreTest, ABucketTakesThePlaceOfTheFolderAndHasNoLimit) {
  EXPECT_EQ(Must(Read("{}")).store, nullptr);
  EXPECT_EQ(Must(Read("folder: store")).max_bytes >> 20, fs::space(root_).capacity >> 21);
  EXPECT_THAT(Read("url: http://127.0.0.1:1/b"), FailsWith(StatusCode::kInvalidArgument, "_key"));
  scratch_.Write("s3.key", "secret");
  const StoreSettings bucket =
      Must(Read("{url: 'http://127.0.0.1:1/b', access_key_file: s3.key, secret_key_file: s3.key,"
                " folder: unused, quota_mib: 2}"));
  EXPECT_EQ(bucket.max_bytes, 0);
  EXPECT_EQ(bucket.quota_bytes, 2 << 20);
  EXPECT_FALSE(fs::exists(scratch_.path() / "unused"));
}

}  // namespace
}  // namespace tollbox::gateway
