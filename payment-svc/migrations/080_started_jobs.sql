ALTER TABLE jobs
  -- iam-svc's whole tollbox.job.v1.Decision, serialized, as Capture was told it.
  ADD decision bytea NOT NULL DEFAULT '',
  -- For a job with effects, the number of the one attempt that may have started it.
  ADD started_by integer,
  -- The ledger was seen to have the result of a job that was not delivered.
  ADD result_stored boolean NOT NULL DEFAULT false,
  -- Why a job is `refunded`: it may have run, and its result is gone.
  ADD result_lost boolean NOT NULL DEFAULT false;
-- Nothing recorded whether an earlier job started, so any that was captured may have. These three
-- operations are safe to repeat, and no repeat can find a free job that has no key.
UPDATE jobs SET started_by = attempt FROM payments
WHERE payments.id = payment_id AND state = 'paid' AND NOT delivered AND NOT refunded
  AND operation NOT IN ('sandbox_start', 'sandbox_extend', 'credits')
  AND (method <> 'free' OR jobs.id IN (SELECT job_id FROM idempotency_keys));
CREATE INDEX jobs_started ON jobs (alive_at)
  WHERE started_by IS NOT NULL AND NOT delivered AND NOT refunded AND NOT result_stored;

-- A delivered job has its decision in its receipt. The others' two texts become protobuf fields 1
-- and 2, each with a length of two bytes.
CREATE FUNCTION pg_temp.field(number integer, value bytea) RETURNS bytea LANGUAGE sql RETURN
  set_byte(set_byte(set_byte('\x000000', 0, number * 8 + 2), 1, 128 + length(value) % 128),
           2, length(value) / 128) || value;
UPDATE jobs SET decision = pg_temp.field(1, convert_to(policy_digest, 'UTF8')) ||
                           pg_temp.field(2, convert_to(left(policy_rule, 4000), 'UTF8'))
WHERE NOT delivered AND (policy_digest <> '' OR policy_rule <> '');
DROP FUNCTION pg_temp.field;
ALTER TABLE jobs DROP policy_digest, DROP policy_rule;

-- A refund is now stored even if it cannot be paid yet, and its `credential` is empty until it can.
ALTER TABLE refunds
  -- Only one for unused time may be less than the price, and only it leaves its job open.
  ADD reason text NOT NULL DEFAULT 'operator'
    CHECK (reason IN ('operator', 'result_lost', 'cannot_run', 'unused_time')),
  -- The operator asked for it, so it is sent whatever the gas costs.
  ADD ordered boolean NOT NULL DEFAULT true,
  -- When to try next, and what stood in the way last time.
  ADD due_at timestamptz NOT NULL DEFAULT 'epoch',
  ADD obstacle text NOT NULL DEFAULT '';
DROP INDEX refunds_unfinished;
CREATE INDEX refunds_unfinished ON refunds (rail, due_at) WHERE proof_hash IS NULL;
