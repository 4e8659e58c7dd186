-- A payer's claim, through their bank, to have a payment back, as its rail last told of it.
CREATE TABLE disputes (
  -- The rail's own.
  id text PRIMARY KEY,
  payment_id text NOT NULL REFERENCES payments ON DELETE CASCADE,
  -- The rail waits for the operator's evidence.
  needs_answer boolean NOT NULL,
  -- It has ended, and the money stays with us.
  won boolean NOT NULL,
  noticed_at timestamptz NOT NULL
);
CREATE INDEX disputes_of_payment ON disputes (payment_id);

-- A refund has taken back what its payment bought already.
CREATE VIEW undone_by_dispute AS
SELECT payment_id FROM disputes
WHERE NOT won AND NOT EXISTS (SELECT FROM refunds WHERE refunds.payment_id = disputes.payment_id);
