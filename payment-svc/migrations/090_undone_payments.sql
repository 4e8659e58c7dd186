-- A purchase of credit is looked for on its rail again for as long as its payment may be undone.
ALTER TABLE credits
  ADD recheck_at timestamptz DEFAULT 'epoch',
  -- Its payment was undone, and could not be collected again.
  ADD frozen boolean NOT NULL DEFAULT false,
  -- The id of the log's entry about the last change of `frozen`, until the ledger has it.
  ADD unlogged_event uuid;
CREATE INDEX credits_to_recheck ON credits (recheck_at)
  WHERE recheck_at IS NOT NULL AND payment_id IS NOT NULL;

-- The sum of its `credits` that are frozen.
ALTER TABLE accounts ADD frozen bigint NOT NULL DEFAULT 0;

-- A stranded redemption was signed by an earlier gas key, and is not being mined. It may still be,
-- so it keeps its debts, but the wallet's other redemptions do not wait for it.
ALTER TABLE redemptions
  DROP CONSTRAINT redemptions_state_check,
  ADD CHECK (state IN ('sent', 'stranded', 'paid', 'failed'));
CREATE INDEX redemptions_stranded ON redemptions (allowance_id) WHERE state = 'stranded';
