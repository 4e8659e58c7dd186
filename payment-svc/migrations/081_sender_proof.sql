-- A digest of something that came with the payment and never reaches a rail: the random value of
-- the offer that it answered, or else its client's address. Older payments have none, so only a
-- long idempotency key repeats them.
ALTER TABLE payments ADD sender_proof bytea NOT NULL DEFAULT '';
