-- The sums of the settlements that were pruned from the index, by their day in UTC.
CREATE TABLE pruned_revenue (
  day      date   NOT NULL,
  protocol text   NOT NULL,
  -- Empty if the payments name none.
  network  text   NOT NULL,
  payments bigint NOT NULL,
  received bigint NOT NULL,
  PRIMARY KEY (day, protocol, network)
);

-- Jobs are counted in the log, since the index forgets them.
CREATE INDEX receipts ON entries (index) WHERE kind = 'job';

-- What strangers can write with neither a key nor a payment.
CREATE INDEX jobs_anonymous ON jobs (time) WHERE key_id IS NULL AND amount = 0;
CREATE INDEX events_anonymous ON events (time)
  WHERE key_id IS NULL AND (kind = 'denial' OR kind = 'fault' AND payer IS NULL);
