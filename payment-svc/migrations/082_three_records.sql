-- Money has three records. `jobs` ties a request to one job, `payments` is money that moves on a
-- rail, and `draws` is money that comes off an account. A free job has only the first.

ALTER TABLE jobs
  -- Now the id of a payment or of a draw, and null for a free job.
  ALTER payment_id DROP NOT NULL,
  -- What a free job's receipt calls its payment, such as 'internal'. Null for any other job.
  ADD free_protocol text,
  -- Its capture has begun. A free job has no payment to say so, and is then not authorized again.
  ADD captured boolean NOT NULL DEFAULT false;
UPDATE jobs SET payment_id = NULL, free_protocol = protocol, captured = (state = 'paid')
FROM payments WHERE payments.id = payment_id AND method = 'free';
UPDATE jobs SET captured = true FROM payments
WHERE payments.id = payment_id AND state NOT IN ('held', 'released') AND NOT delivered;
CREATE INDEX jobs_unstarted ON jobs (alive_at)
  WHERE captured AND payment_id IS NOT NULL AND started_by IS NULL
    AND NOT delivered AND NOT refunded AND NOT result_stored;
ALTER TABLE jobs ADD CHECK (num_nulls(payment_id, free_protocol) = 1);
DROP INDEX jobs_undelivered;
CREATE INDEX jobs_undelivered ON jobs (payer, request_digest, alive_at)
  WHERE NOT delivered AND payment_id IS NOT NULL;
CREATE INDEX jobs_unearned ON jobs (id)
  WHERE free_protocol = 'none'
     OR (payment_id IS NULL AND NOT captured AND lease_until IS NULL AND started_by IS NULL);

-- A job has at most one, which every attempt holds anew. It is found through `jobs.payment_id`.
CREATE TABLE draws (
  id text PRIMARY KEY,
  job_id uuid NOT NULL,
  account_id text NOT NULL REFERENCES accounts,
  -- For an allowance, the wallet that owes it. Empty for credit.
  wallet text NOT NULL,
  amount bigint NOT NULL CHECK (amount > 0),
  state text NOT NULL CHECK (state IN ('held', 'released', 'paid')),
  paid_at timestamptz,
  -- What its settlement entry names: the account, or the transaction that redeemed its debt.
  reference text NOT NULL DEFAULT ''
);
INSERT INTO draws
SELECT payments.id, job_id, account_id, coalesce(details->>'payer', ''), amount, state, captured_at,
       reference
FROM payments LEFT JOIN jobs ON jobs.id = job_id
WHERE account_id IS NOT NULL AND (state = 'paid' OR payments.id = payment_id);
CREATE INDEX draws_of_account ON draws (account_id, state);
CREATE INDEX draws_unearned ON draws (job_id) WHERE state IN ('released', 'failed');

-- These two now name a payment or a draw.
ALTER TABLE outbox DROP CONSTRAINT outbox_payment_id_fkey;
ALTER TABLE refunds DROP CONSTRAINT refunds_payment_id_fkey;
ALTER TABLE debts DROP CONSTRAINT debts_payment_id_fkey, ADD FOREIGN KEY (payment_id) REFERENCES draws;
-- The audit found a redemption's transfer through its draws.
CREATE INDEX redemptions_by_reference ON redemptions (reference);

DROP INDEX payments_drawing, payments_of_job, payments_one_live, payments_unearned;
DELETE FROM payments WHERE method = 'free' OR account_id IS NOT NULL;
ALTER TABLE payments DROP account_id;
-- It also keeps a job from having two live payments, and so from being charged twice.
CREATE UNIQUE INDEX payments_of_job
  ON payments (job_id, (CASE WHEN state IN ('released', 'failed') THEN id ELSE '' END));
CREATE INDEX payments_unearned ON payments (job_id) WHERE state IN ('released', 'failed');

-- For readers to whom it is all one how a job was paid for. Look a row up by its `id`.
CREATE VIEW charges AS
SELECT id, job_id, payer, idempotency_key, sender_proof, method, rail, protocol, amount, details,
       credential, expires_at, state, checked_block, captured_at, transaction_id, reference,
       paid_block, paid_at, reason, NULL::text AS account_id
FROM payments
UNION ALL
SELECT id, job_id, 'account:' || account_id, ''::text, ''::bytea,
       CASE wallet WHEN '' THEN 'credit' ELSE 'allowance' END, ''::text,
       CASE wallet WHEN '' THEN 'credit' ELSE 'erc7710' END, amount,
       json_strip_nulls(json_build_object('account', account_id, 'payer', nullif(wallet, ''))),
       ''::bytea, NULL::timestamptz, state, 0::bigint, paid_at, NULL::bigint, reference,
       NULL::bigint, paid_at, ''::text, account_id
FROM draws;
