-- Money going back. A job has at most one, which is stored before anything is sent.
CREATE TABLE refunds (
  job_id uuid PRIMARY KEY REFERENCES jobs,
  payment_id text NOT NULL UNIQUE REFERENCES payments,
  amount bigint NOT NULL CHECK (amount > 0),
  -- A wallet, or "account:<id>". The next three are empty for an account.
  recipient text NOT NULL,
  rail text NOT NULL,
  -- The gas wallet's EIP-3009 authorization, which the token takes once however often it is sent.
  credential bytea NOT NULL,
  checked_block bigint NOT NULL,
  -- Empty until it is paid.
  reference text NOT NULL,
  paid_block bigint,
  -- Null until the ledger has it.
  proof_hash bytea,
  created_at timestamptz NOT NULL
);
CREATE INDEX refunds_unfinished ON refunds (created_at) WHERE proof_hash IS NULL;

-- Its payment and its key buy nothing more. A refund also lowers its account's `spent`, or for a
-- purchase of credit, its `credited`.
ALTER TABLE jobs ADD refunded boolean NOT NULL DEFAULT false;

-- For the audit.
CREATE INDEX payments_of_job ON payments (job_id) WHERE amount > 0;
CREATE INDEX payments_by_reference ON payments (reference) WHERE paid_block IS NOT NULL;
CREATE INDEX credits_of_account ON credits (account_id);
CREATE INDEX debts_of_redemption ON debts (transaction_id);
