#include "cli/client/log_check.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>

#include "common/testing/support.h"
#include "libs/tlog/checkpoint.h"
#include "libs/tlog/merkle.h"

namespace tollbox::cli {
namespace {

using test::Must;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr int kPageSize = 8;

class LogCheck : public ::testing::Test {
 protected:
  void Append(int count) {
    for (int i = 0; i < count; ++i) {
      ledger::v1::LogEntry& entry = entries_.emplace_back();
      entry.set_index(static_cast<int64_t>(tree_.size()));
      entry.set_text(absl::StrCat("entry ", entry.index()));
      entry.set_hashes(absl::StrJoin(tree_.Append(tlog::LeafHash(entry.text())), ""));
    }
    checkpoint_ = tlog::SignCheckpoint(tree_.size(), tree_.Root(), key_);
  }

  // The subjects of the faults. The log gains `growth` entries after each page.
  std::vector<std::string> Faults(int growth = 0, tlog::Frontier tree = {}) {
    const auto read = [&](int64_t start) {
      ledger::v1::ReadLogResponse page;
      for (const ledger::v1::LogEntry& entry : entries_) {
        if (entry.index() >= start && page.entries_size() < kPageSize) *page.add_entries() = entry;
      }
      page.set_checkpoint(checkpoint_);
      if (growth > 0) Append(growth);
      return page;
    };
    std::vector<std::string> faults;
    const auto note = [&](std::string subject, const std::string&) {
      faults.push_back(std::move(subject));
    };
    const uint64_t known = tree.size();
    EXPECT_OK(RecomputeLog(read, key_.verifier(), note, tree));
    hashed_ = static_cast<int64_t>(tree.size() - known);
    return faults;
  }

  const tlog::SignerKey key_ = Must(tlog::SignerKey::Generate("test/log"));
  tlog::Frontier tree_;
  std::vector<ledger::v1::LogEntry> entries_;
  std::string checkpoint_;
  int64_t hashed_ = 0;
};

TEST_F(LogCheck, PassesASoundLogOfAnySize) {
  Append(0);
  for (int size = 0; size <= 3 * kPageSize + 1; ++size, Append(1)) {
    EXPECT_THAT(Faults(), IsEmpty());
    EXPECT_EQ(hashed_, size);
  }
}

TEST_F(LogCheck, GoesOnFromAnEarlierTreeOnlyIfTheLogExtendsIt) {
  Append(11);
  const tlog::Frontier earlier = tree_;
  for (int added = 0; added <= 2 * kPageSize; ++added, Append(1)) {
    EXPECT_THAT(Faults(0, earlier), IsEmpty());
    EXPECT_EQ(hashed_, added);
  }
  for (tlog::Frontier other : {earlier, tree_}) {
    other.Append(tlog::LeafHash("an entry that the log has lost"));
    EXPECT_THAT(Faults(0, other), Contains("checkpoint"));
  }
}

TEST_F(LogCheck, EndsThoughTheLogGrowsFasterThanItIsRead) {
  Append(20);
  EXPECT_THAT(Faults(2 * kPageSize), IsEmpty());
  EXPECT_EQ(hashed_, 20);
}

TEST_F(LogCheck, NamesAnyEntryThatIsEditedOrRemoved) {
  Append(3 * kPageSize);
  const std::vector<ledger::v1::LogEntry> sound = entries_;
  for (int index = 0; index < std::ssize(sound); ++index) {
    const std::string name = absl::StrCat("entry ", index);
    entries_ = sound;
    entries_[index].set_text("edited");
    EXPECT_THAT(Faults(), ElementsAre(name, "checkpoint"));
    entries_.erase(entries_.begin() + index);
    EXPECT_THAT(Faults(), ElementsAre(name, "checkpoint"));
  }
}

TEST_F(LogCheck, RefusesAnEntryThatWasNeverSigned) {
  Append(kPageSize);
  const std::string earlier = checkpoint_;
  Append(1);
  checkpoint_ = earlier;
  EXPECT_THAT(Faults(), ElementsAre(absl::StrCat("entry ", kPageSize)));
}

TEST_F(LogCheck, RefusesAnotherKeysCheckpoint) {
  Append(3);
  checkpoint_ = tlog::SignCheckpoint(3, tree_.Root(), Must(tlog::SignerKey::Generate("test/log")));
  EXPECT_THAT(Faults(), Contains("checkpoint"));
}

}  // namespace
}  // namespace tollbox::cli
