-- All that is left of a paid job that was pruned. Its terms are in the log, which was seen to have
-- its receipt and its settlement.
CREATE TABLE pruned_jobs (
  job_id uuid PRIMARY KEY,
  -- The SHA-256 of its payment's id, and the transaction that carried it. Null for a draw.
  payment_digest bytea,
  reference text
);
-- A hash index holds four bytes of each value.
CREATE INDEX pruned_payments ON pruned_jobs USING hash (payment_digest);
CREATE INDEX pruned_references ON pruned_jobs USING hash (reference);

-- The least `checked_block` of a rail's pruned payments, where the audit's search still starts.
CREATE TABLE pruned_rails (
  rail text PRIMARY KEY,
  first_block bigint NOT NULL
);

-- The sum of its draws, or of its debts, that were pruned.
ALTER TABLE accounts ADD pruned bigint NOT NULL DEFAULT 0;
ALTER TABLE redemptions ADD pruned bigint NOT NULL DEFAULT 0;
