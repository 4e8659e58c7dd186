#include "gateway/pipeline/plan.h"

#include <utility>

namespace tollbox::gateway {

Step NextStep(const Stage& stage, const JobTerms& terms) {
  const bool is_claimed = terms.funding != Funding::kUnclaimed;
  const bool is_priced = terms.funding == Funding::kPriced;
  const bool capture_began = stage.money != Money::kHeld;
  const bool must_capture = is_claimed && stage.money < Money::kPaid;

  switch (stage.progress) {
    case Progress::kResumed:
      return Step::kRecall;
    case Progress::kNoResult:
      return stage.started ? Step::kRecover : Step::kAdmit;
    case Progress::kAdmitted:
      // A new policy must not withhold what was paid for.
      if (!capture_began) return Step::kAuthorize;
      [[fallthrough]];
    case Progress::kAuthorized:
      return terms.pays_first || terms.has_effects || capture_began ? Step::kReserve : Step::kRun;
    case Progress::kReserved:
      if (must_capture) return Step::kCapture;
      return is_claimed && terms.has_effects && !stage.started ? Step::kMarkStarted : Step::kRun;
    case Progress::kNotRunnable:
      return Step::kRun;
    case Progress::kRejected:
      return is_priced && !capture_began ? Step::kWaive : Step::kAppend;
    case Progress::kRan:
      return Step::kAppend;
    case Progress::kRecalled:
      if (stage.money == Money::kHeld) return Step::kAuthorize;
      [[fallthrough]];
    case Progress::kStored:
      if (must_capture) return Step::kCapture;
      // Capture is refused if the result was given up as lost, and refunded, in the meantime.
      if (is_priced && stage.started && stage.money == Money::kPaid) return Step::kCapture;
      [[fallthrough]];
    case Progress::kSettled:
      return Step::kDeliver;
  }
  std::unreachable();
}

Ending EndingOf(const Stage& stage, const JobTerms& terms, ProblemKind refusal) {
  if (stage.money == Money::kDelivered) return Ending::kRefused;
  const bool is_gone = refusal == ProblemKind::kGone;
  const bool has_outcome = stage.progress >= Progress::kRejected;
  // Where a retry would be a new job, it must not be invited.
  const bool can_be_collected = terms.funding >= Funding::kFreeWithKey;
  if (stage.started && (!can_be_collected || (is_gone && !has_outcome))) return Ending::kResultLost;
  if (is_gone && has_outcome) return Ending::kRefused;
  if (terms.funding != Funding::kPriced) {
    return stage.started ? Ending::kResultPending : Ending::kRefused;
  }
  if (stage.money == Money::kHeld || refusal == ProblemKind::kUnpaid) return Ending::kRefused;
  // Neither a session nor a key that has gone comes back.
  const bool has_no_session =
      refusal == ProblemKind::kNotFound && NextStep(stage, terms) == Step::kAdmit;
  const bool is_final = is_gone || has_no_session || refusal == ProblemKind::kUnauthenticated;
  if (is_final && !stage.started && !has_outcome) return Ending::kCannotRun;
  if (stage.money == Money::kCapturing) return Ending::kSettlementUnknown;
  return stage.started ? Ending::kResultPending : Ending::kPaidNotRun;
}

}  // namespace tollbox::gateway
