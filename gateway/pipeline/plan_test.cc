#include "gateway/pipeline/plan.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include <optional>
#include <random>
#include <set>
#include <vector>

namespace tollbox::gateway {
namespace {

using enum Funding;
using enum Money;
using enum Progress;
using enum Step;

constexpr std::nullopt_t kAny = std::nullopt;

template <typename Enum>
std::vector<Enum> UpTo(Enum last) {
  std::vector<Enum> values;
  for (int i = 0; i <= std::to_underlying(last); ++i) values.push_back(static_cast<Enum>(i));
  return values;
}

std::vector<JobTerms> EveryKindOfTerms() {
  std::vector<JobTerms> kinds;
  for (const Funding funding : UpTo(kPriced)) {
    for (const bool pays_first : {false, true}) {
      for (const bool has_effects : {false, true}) {
        kinds.push_back({funding, pays_first, has_effects});
      }
    }
  }
  return kinds;
}

std::vector<Stage> EveryStage() {
  std::vector<Stage> stages;
  for (const Progress progress : UpTo(kSettled)) {
    for (const Money money : UpTo(kDelivered)) {
      for (const bool started : {false, true}) stages.push_back({progress, money, started});
    }
  }
  return stages;
}

std::string Describe(const Stage& stage, const JobTerms& terms) {
  return absl::StrCat("progress ", stage.progress, ", money ", stage.money, ", started ",
                      stage.started, ", funding ", terms.funding, ", pays first ", terms.pays_first,
                      ", effects ", terms.has_effects);
}

template <typename T>
bool Fits(std::optional<T> wanted, T value) {
  return !wanted || *wanted == value;
}

struct StepRow {
  Progress progress;
  std::optional<Money> money;
  std::optional<bool> started;
  std::optional<Funding> funding;
  std::optional<bool> pays_first, has_effects;
  Step step;
};

// The first row that fits decides.
// clang-format off
constexpr StepRow kStepTable[] = {
    // progress    money       started funding     first  effects
    {kResumed,     kAny,       kAny,   kAny,       kAny,  kAny,  kRecall},
    {kNoResult,    kAny,       false,  kAny,       kAny,  kAny,  kAdmit},
    {kNoResult,    kAny,       true,   kAny,       kAny,  kAny,  kRecover},
    {kAdmitted,    kHeld,      kAny,   kAny,       kAny,  kAny,  kAuthorize},
    {kAdmitted,    kAny,       kAny,   kAny,       kAny,  kAny,  kReserve},
    {kAuthorized,  kHeld,      kAny,   kAny,       false, false, kRun},
    {kAuthorized,  kAny,       kAny,   kAny,       kAny,  kAny,  kReserve},
    {kReserved,    kAny,       kAny,   kUnclaimed, kAny,  kAny,  kRun},
    {kReserved,    kHeld,      kAny,   kAny,       kAny,  kAny,  kCapture},
    {kReserved,    kCapturing, kAny,   kAny,       kAny,  kAny,  kCapture},
    {kReserved,    kAny,       false,  kAny,       kAny,  true,  kMarkStarted},
    {kReserved,    kAny,       kAny,   kAny,       kAny,  kAny,  kRun},
    {kNotRunnable, kAny,       kAny,   kAny,       kAny,  kAny,  kRun},
    {kRejected,    kHeld,      kAny,   kPriced,    kAny,  kAny,  kWaive},
    {kRejected,    kAny,       kAny,   kAny,       kAny,  kAny,  kAppend},
    {kRan,         kAny,       kAny,   kAny,       kAny,  kAny,  kAppend},
    {kRecalled,    kHeld,      kAny,   kAny,       kAny,  kAny,  kAuthorize},
    {kRecalled,    kAny,       kAny,   kUnclaimed, kAny,  kAny,  kDeliver},
    {kRecalled,    kCapturing, kAny,   kAny,       kAny,  kAny,  kCapture},
    {kRecalled,    kPaid,      true,   kPriced,    kAny,  kAny,  kCapture},
    {kRecalled,    kAny,       kAny,   kAny,       kAny,  kAny,  kDeliver},
    {kStored,      kAny,       kAny,   kUnclaimed, kAny,  kAny,  kDeliver},
    {kStored,      kHeld,      kAny,   kAny,       kAny,  kAny,  kCapture},
    {kStored,      kCapturing, kAny,   kAny,       kAny,  kAny,  kCapture},
    {kStored,      kPaid,      true,   kPriced,    kAny,  kAny,  kCapture},
    {kStored,      kAny,       kAny,   kAny,       kAny,  kAny,  kDeliver},
    {kSettled,     kAny,       kAny,   kAny,       kAny,  kAny,  kDeliver},
};
// clang-format on

TEST(Plan, EveryStageAndKindOfTermsHasItsStep) {
  std::set<const StepRow*> used;
  for (const JobTerms& terms : EveryKindOfTerms()) {
    for (const Stage& stage : EveryStage()) {
      const StepRow* row = std::ranges::find_if(kStepTable, [&](const StepRow& row) {
        return row.progress == stage.progress && Fits(row.money, stage.money) &&
               Fits(row.started, stage.started) && Fits(row.funding, terms.funding) &&
               Fits(row.pays_first, terms.pays_first) && Fits(row.has_effects, terms.has_effects);
      });
      ASSERT_NE(row, std::end(kStepTable)) << Describe(stage, terms);
      EXPECT_EQ(NextStep(stage, terms), row->step) << Describe(stage, terms);
      used.insert(row);
    }
  }
  EXPECT_EQ(used.size(), std::size(kStepTable));
}

struct EndingRow {
  std::optional<Funding> funding;
  std::optional<Money> money;
  std::optional<bool> started, has_outcome;
  std::optional<ProblemKind> refusal;
  Ending ending;
  std::optional<Step> only_at = kAny;
};

using enum Ending;
using enum ProblemKind;

// clang-format off
constexpr EndingRow kEndingTable[] = {
    // funding     money       started outcome refusal
    {kAny,         kDelivered, kAny,   kAny,   kAny,             kRefused},
    {kUnclaimed,   kAny,       true,   kAny,   kAny,             kResultLost},
    {kFree,        kAny,       true,   kAny,   kAny,             kResultLost},
    {kAny,         kAny,       true,   false,  kGone,            kResultLost},
    {kAny,         kAny,       kAny,   true,   kGone,            kRefused},
    {kFreeWithKey, kAny,       true,   kAny,   kAny,             kResultPending},
    {kUnclaimed,   kAny,       false,  kAny,   kAny,             kRefused},
    {kFree,        kAny,       false,  kAny,   kAny,             kRefused},
    {kFreeWithKey, kAny,       false,  kAny,   kAny,             kRefused},
    {kPriced,      kHeld,      kAny,   kAny,   kAny,             kRefused},
    {kPriced,      kAny,       kAny,   kAny,   kUnpaid,          kRefused},
    {kPriced,      kAny,       false,  false,  kGone,            kCannotRun},
    {kPriced,      kAny,       false,  false,  kUnauthenticated, kCannotRun},
    {kPriced,      kAny,       false,  false,  kNotFound,        kCannotRun, kAdmit},
    {kPriced,      kCapturing, kAny,   kAny,   kAny,             kSettlementUnknown},
    {kPriced,      kPaid,      true,   kAny,   kAny,             kResultPending},
    {kPriced,      kPaid,      false,  kAny,   kAny,             kPaidNotRun},
};
// clang-format on

TEST(Plan, EveryRefusalAtEveryStageHasItsEnding) {
  std::set<const EndingRow*> used;
  for (const ProblemKind refusal : {kInvalid, kUnauthenticated, kUnpaid, kDenied, kNotFound,
                                    kConflict, kGone, kTooLarge, kRateLimited, kUnavailable}) {
    for (const JobTerms& terms : EveryKindOfTerms()) {
      for (const Stage& stage : EveryStage()) {
        const EndingRow* row = std::ranges::find_if(kEndingTable, [&](const EndingRow& row) {
          return Fits(row.funding, terms.funding) && Fits(row.money, stage.money) &&
                 Fits(row.started, stage.started) && Fits(row.refusal, refusal) &&
                 Fits(row.has_outcome, stage.progress >= kRejected) &&
                 Fits(row.only_at, NextStep(stage, terms));
        });
        ASSERT_NE(row, std::end(kEndingTable)) << Describe(stage, terms);
        EXPECT_EQ(EndingOf(stage, terms, refusal), row->ending) << Describe(stage, terms);
        used.insert(row);
      }
    }
  }
  EXPECT_EQ(used.size(), std::size(kEndingTable));
}

// What the services know of one job. Its attempts come one after another, and may crash anywhere.
class ModelJob {
 public:
  explicit ModelJob(JobTerms terms) : terms_(terms) {}

  // Takes at most `lifetime` steps, and gives those that it took.
  std::vector<Step> Attempt(size_t lifetime) {
    Stage stage{attempts_++ == 0 ? kNoResult : kResumed, money_, marked_};
    std::vector<Step> steps;
    while (steps.size() < lifetime && !has_ended()) {
      Take(steps.emplace_back(NextStep(stage, terms_)), stage);
    }
    return steps;
  }

  bool has_ended() const { return delivered_ || lost_; }
  int runs() const { return runs_; }

 private:
  void Take(Step step, Stage& stage) {
    switch (step) {
      case kRecall:
        stage.progress = stored_ ? kRecalled : kNoResult;
        break;
      case kAdmit:
        stage.progress = kAdmitted;
        break;
      case kAuthorize:
        EXPECT_EQ(money_, kHeld);
        stage.progress = stored_ ? kStored : kAuthorized;
        break;
      case kReserve:
        stage.progress = kReserved;
        break;
      case kCapture:
        stage.money = money_ = kPaid;
        if (stored_) stage.progress = kSettled;
        break;
      case kMarkStarted:
        stage.started = marked_ = true;
        break;
      case kRun:
        EXPECT_FALSE(stored_);
        EXPECT_TRUE(IsPaidFor() || !(terms_.pays_first || terms_.has_effects));
        ++runs_;
        stage.progress = kRan;
        break;
      case kRecover:
        lost_ = true;
        break;
      case kAppend:
        stored_ = true;
        stage.progress = kStored;
        break;
      default:
        ASSERT_EQ(step, kDeliver);
        EXPECT_TRUE(stored_ && IsPaidFor());
        delivered_ = true;
    }
  }

  bool IsPaidFor() const { return money_ == kPaid || terms_.funding == kUnclaimed; }

  const JobTerms terms_;
  Money money_ = kHeld;
  int attempts_ = 0, runs_ = 0;
  bool marked_ = false, stored_ = false, delivered_ = false, lost_ = false;
};

TEST(Plan, AJobTakesOnlyTheStepsThatItNeeds) {
  using testing::ElementsAre;
  EXPECT_THAT(ModelJob({kUnclaimed}).Attempt(99),
              ElementsAre(kAdmit, kAuthorize, kRun, kAppend, kDeliver));
  EXPECT_THAT(ModelJob({kPriced}).Attempt(99),
              ElementsAre(kAdmit, kAuthorize, kRun, kAppend, kCapture, kDeliver));
  EXPECT_THAT(ModelJob({.funding = kPriced, .pays_first = true}).Attempt(99),
              ElementsAre(kAdmit, kAuthorize, kReserve, kCapture, kRun, kAppend, kDeliver));
  EXPECT_THAT(ModelJob({.funding = kPriced, .has_effects = true}).Attempt(99),
              ElementsAre(kAdmit, kAuthorize, kReserve, kCapture, kMarkStarted, kRun, kAppend,
                          kCapture, kDeliver));
}

TEST(Plan, NoCrashesStartAJobWithEffectsTwice) {
  std::mt19937 random(7);
  for (const JobTerms& terms : EveryKindOfTerms()) {
    if (terms.funding == kUnclaimed) continue;
    int most_runs = 0;
    for (int round = 0; round < 200; ++round) {
      ModelJob job(terms);
      for (int crashes = 0; crashes < 4; ++crashes) job.Attempt(random() % 10);
      job.Attempt(99);
      ASSERT_TRUE(job.has_ended());
      most_runs = std::max(most_runs, job.runs());
    }
    // The others do run again, which shows that the crashes came where they matter.
    EXPECT_EQ(most_runs == 1, terms.has_effects) << Describe({}, terms);
  }
}

}  // namespace
}  // namespace tollbox::gateway
