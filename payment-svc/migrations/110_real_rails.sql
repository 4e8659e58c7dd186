ALTER TABLE payments
  -- What a facilitator's directory is told of the purchase, as JSON. Empty once it is paid.
  ADD listing text NOT NULL DEFAULT '',
  -- A facilitator has said that it is on its way, so it is not handed over again before this time.
  ADD pending_until timestamptz;

-- Whether its fee is in `gas_spent`. Those from before that table are left out.
ALTER TABLE transactions ADD metered boolean NOT NULL DEFAULT true;
ALTER TABLE transactions ALTER metered SET DEFAULT false;
CREATE INDEX transactions_unmetered ON transactions (rail, id) WHERE NOT metered;

-- What the gas wallet's transactions have cost, by their receipts.
CREATE TABLE gas_spent (
  minute timestamptz NOT NULL,
  rail text NOT NULL,
  wei numeric NOT NULL,
  -- In millionths of a dollar, at the ether price that was configured then.
  amount numeric NOT NULL,
  PRIMARY KEY (minute, rail)
);

-- The sum of a wallet's last ten redemptions and last ten payments, less those payments' refunds.
-- Its debt up to that is secured.
CREATE INDEX redemptions_paid ON redemptions (rail, wallet, transaction_id) WHERE state = 'paid';
CREATE FUNCTION paid_by(on_rail text, by_wallet text) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
  RETURN (
    SELECT coalesce(sum(amount), 0) FROM (
      (SELECT amount FROM redemptions
       WHERE rail = on_rail AND wallet = by_wallet AND state = 'paid'
       ORDER BY transaction_id DESC LIMIT 10)
      UNION ALL
      (SELECT amount - coalesce((SELECT amount FROM refunds WHERE job_id = payments.job_id), 0)
       FROM payments WHERE payer = by_wallet AND state = 'paid' AND amount > 0 AND rail = on_rail
       ORDER BY paid_block DESC LIMIT 10)) AS latest);
END $$;
