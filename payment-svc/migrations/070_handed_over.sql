-- The debt that the wallet's other allowances adopted from this one in one day, and when they last did.
ALTER TABLE allowances
  ADD handed_over bigint NOT NULL DEFAULT 0,
  ADD handed_over_at timestamptz NOT NULL DEFAULT 'epoch';
