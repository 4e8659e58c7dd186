-- Every job is held here, free ones at zero. Its id is fixed for good.
CREATE TABLE jobs (
  id uuid PRIMARY KEY,
  -- A wallet, "key:<id>" or "client:<address>".
  payer text NOT NULL,
  operation text NOT NULL,
  request_digest bytea NOT NULL,
  -- The one payment that may be captured for it. Others that name this job are unspent.
  payment_id text NOT NULL,
  attempt integer NOT NULL,
  -- Null when no attempt is at work.
  lease_until timestamptz,
  -- When an attempt was last heard from.
  alive_at timestamptz NOT NULL,
  caller_gone boolean NOT NULL DEFAULT false,
  delivered boolean NOT NULL DEFAULT false,
  -- iam-svc's decision, kept from the first capture.
  policy_digest text NOT NULL DEFAULT '',
  policy_rule text NOT NULL DEFAULT '',
  created_at timestamptz NOT NULL
);
CREATE INDEX jobs_leased ON jobs (lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX jobs_undelivered ON jobs (payer, request_digest, alive_at) WHERE NOT delivered;

CREATE TABLE idempotency_keys (
  payer text NOT NULL,
  key text NOT NULL,
  job_id uuid NOT NULL REFERENCES jobs,
  PRIMARY KEY (payer, key)
);

-- The states are explained in holds/payment.h.
CREATE TABLE payments (
  -- Names the money, not its envelope: for EIP-3009, chain, token, payer and nonce.
  id text PRIMARY KEY,
  job_id uuid NOT NULL REFERENCES jobs,
  payer text NOT NULL,
  -- What a repeat must bring. Empty if the payment first came with none.
  idempotency_key text NOT NULL,
  method text NOT NULL,
  -- Where the payer's balance lives, such as a chain.
  rail text NOT NULL,
  protocol text NOT NULL,
  amount bigint NOT NULL CHECK (amount >= 0),
  details json NOT NULL,
  credential bytea NOT NULL,
  expires_at timestamptz,
  state text NOT NULL
    CHECK (state IN ('held', 'released', 'queued', 'sent', 'declined', 'paid', 'failed')),
  -- A block at which it was seen to be unspent.
  checked_block bigint NOT NULL,
  -- When the settler should next look at it.
  due_at timestamptz,
  captured_at timestamptz,
  transaction_id bigint,
  -- Where the money moved, such as a transaction's hash.
  reference text NOT NULL DEFAULT '',
  paid_block bigint,
  paid_at timestamptz,
  -- Why it was declined or failed, and when, if the payer caused that.
  reason text NOT NULL DEFAULT '',
  payer_fault_at timestamptz
);
-- The database's own guard against charging a job twice.
CREATE UNIQUE INDEX payments_one_live ON payments (job_id)
  WHERE state NOT IN ('released', 'failed');
CREATE INDEX payments_open ON payments (payer)
  WHERE state IN ('held', 'queued', 'sent', 'declined');
CREATE INDEX payments_paid ON payments (payer, paid_block) WHERE state = 'paid' AND amount > 0;
CREATE INDEX payments_due ON payments (method, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX payments_faults ON payments (payer_fault_at) WHERE payer_fault_at IS NOT NULL;
CREATE INDEX payments_sent ON payments (transaction_id) WHERE state = 'sent';

-- Settlements that the ledger has yet to record.
CREATE TABLE outbox (
  payment_id text PRIMARY KEY REFERENCES payments
);

-- A sender locks its key's row while it takes a nonce.
CREATE TABLE gas_keys (
  rail text NOT NULL,
  address text NOT NULL,
  next_nonce bigint NOT NULL,
  PRIMARY KEY (rail, address)
);

-- One nonce of a gas key. It may carry many payments.
CREATE TABLE transactions (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  rail text NOT NULL,
  address text NOT NULL,
  nonce bigint NOT NULL,
  recipient text NOT NULL,
  call_data bytea NOT NULL,
  gas_limit bigint NOT NULL,
  -- Until its nonce is seen to be mined.
  open boolean NOT NULL DEFAULT true,
  UNIQUE (rail, address, nonce),
  FOREIGN KEY (rail, address) REFERENCES gas_keys
);
CREATE INDEX transactions_open ON transactions (rail, address, nonce) WHERE open;

-- Each signing of a transaction. It is stored before it is sent, and any one may be mined.
CREATE TABLE transaction_attempts (
  transaction_id bigint NOT NULL REFERENCES transactions,
  hash text NOT NULL,
  max_fee bigint NOT NULL,
  priority_fee bigint NOT NULL,
  signed bytea NOT NULL,
  signed_at timestamptz NOT NULL,
  PRIMARY KEY (transaction_id, hash)
);
