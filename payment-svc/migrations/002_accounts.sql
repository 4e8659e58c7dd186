-- What an API key can draw on. iam-svc owns the keys that name it.
CREATE TABLE accounts (
  -- For credit, the id of the job that first bought it. For an allowance, see `allowances`.
  id text PRIMARY KEY,
  -- Also the `method` of the payments that draw on it.
  kind text NOT NULL CHECK (kind IN ('credit', 'allowance')),
  -- Who first bought the credit, or granted the allowance.
  owner text NOT NULL,
  -- The sum of its `credits` that are paid for.
  credited bigint NOT NULL DEFAULT 0,
  -- The sum of its `payments` that are paid.
  spent bigint NOT NULL DEFAULT 0 CHECK (spent >= 0),
  created_at timestamptz NOT NULL,
  CHECK (kind = 'allowance' OR spent <= credited)
);

-- A draw on an account is a payment whose payer is "account:<id>". It goes from held straight to
-- paid, and no money moves on any chain just then. A draw on credit is logged as settled at once,
-- with its payer as the reference. A draw on an allowance has a row in `debts`, and has no
-- reference, no block and no settlement entry until that is redeemed.
ALTER TABLE payments ADD account_id text REFERENCES accounts;
CREATE INDEX payments_drawing ON payments (account_id) WHERE state = 'held';

-- A job that buys credit, for as much as its payment.
CREATE TABLE credits (
  job_id uuid PRIMARY KEY REFERENCES jobs,
  -- A new account is opened only when it is paid for.
  account_id text NOT NULL,
  -- Null until the transaction that marks the payment as paid, and credits the account.
  payment_id text UNIQUE REFERENCES payments
);

-- An ERC-7710 delegation, and what the chain last said of it.
CREATE TABLE allowances (
  id text PRIMARY KEY REFERENCES accounts,
  rail text NOT NULL,
  -- Our gas key's address, which alone can redeem it.
  delegate text NOT NULL,
  wallet text NOT NULL,
  delegation_hash text NOT NULL,
  context bytea NOT NULL,
  daily_limit bigint NOT NULL,
  starts_at timestamptz NOT NULL,
  expires_at timestamptz,
  -- These five are as of one block.
  block bigint NOT NULL,
  block_time timestamptz NOT NULL,
  redeemable boolean NOT NULL,
  available bigint NOT NULL,
  wallet_balance bigint NOT NULL,
  -- When the redeemer last looked at it, and should next. One that is idle is not looked at.
  checked_at timestamptz NOT NULL,
  due_at timestamptz,
  -- A call is waiting for its debt to be redeemed.
  urgent boolean NOT NULL DEFAULT false,
  -- Redemptions in a row that were mined and paid nothing, and when to try again.
  failures integer NOT NULL DEFAULT 0,
  retry_at timestamptz,
  UNIQUE (rail, delegation_hash)
);
CREATE INDEX allowances_of_wallet ON allowances (rail, wallet);
CREATE INDEX allowances_due ON allowances (due_at) WHERE due_at IS NOT NULL;

-- One transfer from a wallet to the payee, for the sum of many debts.
CREATE TABLE redemptions (
  transaction_id bigint PRIMARY KEY REFERENCES transactions,
  allowance_id text NOT NULL REFERENCES allowances,
  rail text NOT NULL,
  wallet text NOT NULL,
  amount bigint NOT NULL CHECK (amount > 0),
  state text NOT NULL CHECK (state IN ('sent', 'paid', 'failed')),
  -- The newest block when it was signed.
  sent_block bigint NOT NULL,
  sent_at timestamptz NOT NULL,
  -- The hash of the transaction that was mined. Once paid, its debts' payments have it too.
  reference text NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX redemptions_one_at_a_time ON redemptions (rail, wallet) WHERE state = 'sent';

-- A draw on an allowance, which its wallet owes until `paid_block` is set.
CREATE TABLE debts (
  payment_id text PRIMARY KEY REFERENCES payments,
  -- What it will be redeemed through: at first its own allowance, and if that is revoked, another
  -- of the same wallet.
  allowance_id text NOT NULL REFERENCES allowances,
  amount bigint NOT NULL,
  created_at timestamptz NOT NULL,
  transaction_id bigint REFERENCES redemptions,
  paid_block bigint
);
CREATE INDEX debts_of_allowance ON debts (allowance_id, paid_block);
CREATE INDEX debts_sent ON debts (transaction_id) WHERE paid_block IS NULL;
