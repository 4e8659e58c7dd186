// Shows that the rules in docs/architecture.md are tested. The long form takes each guard out of a
// copy of the code, and expects its test to fail. The short form checks that the list is current.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

const admission = "payment-svc/holds/admission.cc";
const jobStore = "payment-svc/records/job_store.cc";
const attempt = "gateway/pipeline/attempt.cc";
const plan = "gateway/pipeline/plan.cc";
const authorizations = "payment-svc/rails/eip3009/authorizations.cc";

// Each is a file, the guard's text, what takes its place, and the test that must then fail.
const guards = {
  "a live claim is not checked again": [
    admission,
    "if (!known_ && presented()) {",
    "if (presented()) {",
    ["payment_test", "ALiveClaimIsFollowedWithoutCheckingItsFunds"],
  ],
  "one transaction claims the payment and the key": [
    "payment-svc/records/lock.h",
    "SELECT pg_advisory_xact_lock(",
    "SELECT (",
    ["payment_test", "RacingOrdersStartOneAttempt"],
  ],
  "a claim is bound to its request": [
    admission,
    "job.request_digest != order_.request_digest",
    "false",
    ["payment_test", "APaymentOrKeyIsBoundToItsRequest"],
  ],
  "a key has one job": [
    admission,
    "if (!keyed.empty()) return Repeat(keyed);",
    "",
    ["payment_test", "AKeyHasOneJobAndOneLivePayment"],
  ],
  "the fault test sees a double charge": [
    admission,
    "if (!keyed.empty()) return Repeat(keyed);",
    "",
    ["faults.test.ts", "no fault loses a cent"],
  ],
  "a fresh payment replaces only one that is released or has failed": [
    admission,
    "if (job.charge.CaptureBegan())",
    "if (job.charge.CaptureBegan() && job.charge.state != State::kDeclined)",
    ["payment_test", "AFreshPaymentReplacesOnlyOneThatIsReleasedOrFinallyFailed"],
  ],
  "a repeat waits for the first": [
    admission,
    "if (job.lease_until > now_) return Busy{job_id};",
    "",
    ["payment_test", "ARepeatWaitsForTheFirstOrResumesIt"],
  ],
  "a spent payment alone does not replay a private reply": [
    admission,
    "known_ && !ProvesItsSender()",
    "false && ProvesItsSender()",
    ["payment_test", "ASpentPaymentReplaysAPrivateReplyOnlyWithALongKey"],
  ],
  "what a rail publishes does not replay a reply": [
    admission,
    "order_.sender_proof == known_->sender_proof",
    "true",
    ["payment_test", "ACopyOfAPaymentUnlocksNothingUnlessItHasALongKey"],
  ],
  "a debt is redeemed once": [
    "payment-svc/rails/erc7710/redemptions.cc",
    "if (taken) return false;",
    "",
    ["payment_test", "ABatchIsSentOnceAndAgainOnlyAfterItFailedAndAPause"],
  ],
  "an older attempt cannot capture": [
    jobStore,
    /attempt = number(?= AND num_nulls)/g,
    "attempt >= number",
    ["payment_test", "NoCaptureIsDoubledOrLost"],
  ],
  "an older attempt cannot release": [
    jobStore,
    /attempt = number(?=\s+RETURNING)/g,
    "attempt >= number",
    ["payment_test", "AnOlderAttemptCanNeitherCaptureNorRelease"],
  ],
  "a job whose capture has begun is not authorized again": [
    plan,
    "if (stage.money == Money::kHeld) return Step::kAuthorize;",
    "return Step::kAuthorize;",
    ["pipeline-rules.test.ts", "is not authorized again"],
  ],
  "a later attempt asks the ledger first": [
    attempt,
    "is_resumed ? Progress::kResumed",
    "is_resumed && false ? Progress::kResumed",
    ["pipeline-rules.test.ts", "asks the ledger first"],
  ],
  "the gateway replies with the first Append": [
    attempt,
    "replayed_ = appended->repeated();",
    "replayed_ = appended->repeated(); *appended->mutable_job()->mutable_result() = result;",
    ["pipeline-rules.test.ts", "a second Append returns the first"],
  ],
  "a stored result leaves only when its hold is paid": [
    plan,
    "if (stage.money == Money::kHeld) return Step::kAuthorize;",
    "return Step::kDeliver;",
    ["pipeline-rules.test.ts", "is paid, on every path"],
  ],
  "a job with effects starts at most once": [
    plan,
    "stage.started ? Step::kRecover : Step::kAdmit",
    "Step::kAdmit",
    ["one-run.test.ts", "is not run again after a crash"],
  ],
  "a result that was given up as lost does not leave": [
    plan,
    "if (is_priced && stage.started && stage.money == Money::kPaid) return Step::kCapture;",
    "",
    ["pipeline-rules.test.ts", "given up as lost does not leave"],
  ],
  "paid means that the token's logs show the transfer": [
    authorizations,
    "if (PaidIn(*receipt, authorization))",
    "if (true)",
    ["settlement-rules.test.ts", "a nonce that is diverted"],
  ],
  "anyone's transaction can pay": [
    authorizations,
    "if (PaidIn(*receipt, authorization))",
    "if (false)",
    ["settlement-rules.test.ts", "in anyone's transaction"],
  ],
  "failed is final only after expiry or cancellation": [
    authorizations,
    "if (block.time < payment.claim.expires) return Undecided{};",
    "",
    ["settlement-rules.test.ts", "after a refill"],
  ],
  "unknown is 503, never 402": [
    "payment-svc/checkout.cc",
    "} else if (IsUnderWay(*payment)) {",
    "} else if (IsUnderWay(*payment) && rails_ == nullptr) {",
    ["pipeline-rules.test.ts", "is not authorized again"],
  ],
};

const checkout = join(import.meta.dirname, "..");
const copy = mkdtempSync(join(tmpdir(), "tollbox-guards-"));
after(() => rmSync(copy, { recursive: true }));

function run(cwd, program, ...args) {
  const env = { ...process.env, TOLLBOX_BIN: join(copy, "build/release/bin") };
  // Or the inner runner would report to this one.
  delete env.NODE_TEST_CONTEXT;
  // The short form of each test must be enough.
  delete env.TOLLBOX_TEST_LONG;
  const { status, stdout, stderr } = spawnSync(program, args, { cwd, env, maxBuffer: 64 << 20 });
  return { status, output: `${stdout}${stderr}` };
}

function copySources() {
  const listed = run(checkout, "git", "ls-files", "--cached", "--others", "--exclude-standard");
  for (const file of listed.output.trim().split("\n")) {
    if (existsSync(join(checkout, file))) cpSync(join(checkout, file), join(copy, file));
  }
}

function runTest([suite, name]) {
  const whole = suite.endsWith(".ts");
  const built = run(copy, "scripts/build", "programs", "with-postgres", ...(whole ? [] : [suite]));
  assert.equal(built.status, 0, built.output);
  return whole
    ? run(import.meta.dirname, "node", "--test", `--test-name-pattern=${name}`, suite)
    : run(copy, "build/release/bin/with-postgres", `build/release/tests/${suite}`, `--gtest_filter=*.${name}`);
}

const skip = !process.env.TOLLBOX_TEST_LONG && "it needs scripts/test --long";

test("the copy passes with every guard in place", { skip }, () => {
  copySources();
  const oneOfEachSuite = new Map(Object.values(guards).map((guard) => guard[3]));
  for (const expected of oneOfEachSuite) {
    const { status, output } = runTest(expected);
    assert.equal(status, 0, output);
  }
});

for (const [rule, [file, guard, replacement, expected]] of Object.entries(guards)) {
  const source = readFileSync(join(checkout, file), "utf8");

  test(`has a guard: ${rule}`, () => {
    assert.equal(source.split(guard).length, 2, `${file} must have ${guard} once`);
    const found = run(checkout, "git", "grep", "-F", expected[1], "--", "*test.*", ":!*/guards.*");
    assert.equal(found.status, 0, `no test is called ${expected[1]}`);
  });

  test(`fails a test without it: ${rule}`, { skip }, (t) => {
    t.after(() => writeFileSync(join(copy, file), source));
    writeFileSync(join(copy, file), source.split(guard).join(replacement));

    const { output } = runTest(expected);

    const failures = output.split("\n").filter((line) => /✖|not ok|FAILED/.test(line));
    assert.ok(failures.some((line) => line.includes(expected[1])), output);
  });
}
