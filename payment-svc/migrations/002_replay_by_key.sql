-- Some operations replay on a key alone, when there is no payer to look it up by.
CREATE INDEX idempotency_keys_by_key ON idempotency_keys (key);
