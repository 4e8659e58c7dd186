#pragma once

#include "operations/problem.h"

// The order of a job's steps, and what a refusal means at each, as pure functions. Attempt takes
// the steps. A new job that meets no refusal goes one of four ways:
//
//   unclaimed      Admit Authorize                             Run Append         Deliver
//   usually        Admit Authorize                             Run Append Capture Deliver
//   paid first     Admit Authorize Reserve Capture             Run Append         Deliver
//   with effects   Admit Authorize Reserve Capture MarkStarted Run Append Capture Deliver
namespace tollbox::gateway {

enum class Funding {
  // payment-svc knows nothing of the job: it is free, and no other request can ask for it.
  kUnclaimed,
  // Held at a price of zero. With no idempotency key, the same request is a new job.
  kFree,
  // The same with a key, by which a repeat finds it.
  kFreeWithKey,
  // From an account, or by a payment of its own.
  kPriced,
};

// What is known of a job before its first step.
struct JobTerms {
  Funding funding = Funding::kPriced;
  // The money must move before the job runs.
  bool pays_first = false;
  // It must never start twice. Such a job pays first too.
  bool has_effects = false;
};

// How far an attempt has come.
enum class Progress {
  // An earlier attempt may have left a result.
  kResumed,
  kNoResult,
  kAdmitted,
  kAuthorized,
  kReserved,
  // In place of a reservation, the executor said that it will reject the code.
  kNotRunnable,
  // There is an outcome, which says that none of the code ran.
  kRejected,
  kRan,
  // The ledger has a result from an earlier attempt.
  kRecalled,
  kStored,
  // Capture has succeeded since the result was stored.
  kSettled,
};

enum class Money {
  kHeld,
  // Capture has been asked for, by this attempt or an earlier one.
  kCapturing,
  kPaid,
  // Paid, and the result has reached the caller before.
  kDelivered,
};

struct Stage {
  Progress progress = Progress::kNoResult;
  Money money = Money::kHeld;
  // The job has effects, and this attempt or another may have started it.
  bool started = false;
};

enum class Step {
  // Comes before the plan, and gives the first stage.
  kHold,
  // Asks the ledger for a result.
  kRecall,
  // Checks that the job has somewhere to run.
  kAdmit,
  // Asks about the operator's restrictions and the policy, also for a result that is not paid for.
  kAuthorize,
  kReserve,
  kCapture,
  kMarkStarted,
  kRun,
  // Looks for the outcome of a job that has started, and starts nothing.
  kRecover,
  // Releases the hold unspent, and goes on as an unclaimed job.
  kWaive,
  kAppend,
  kDeliver,
};

Step NextStep(const Stage& stage, const JobTerms& terms);

// What becomes of a job when a step is refused.
enum class Ending {
  // The caller hears the refusal as it is. No money is at stake, or no retry would help.
  kRefused,
  // With these three the same request, sent again, collects the job.
  kSettlementUnknown,
  kPaidNotRun,
  kResultPending,
  // These two are final, and any price goes back.
  kCannotRun,
  kResultLost,
};

Ending EndingOf(const Stage& stage, const JobTerms& terms, ProblemKind refusal);

}  // namespace tollbox::gateway
