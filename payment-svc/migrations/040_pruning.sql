-- What strangers can write without paying. See books/pruner.h.
CREATE INDEX payments_unearned ON payments (id)
  WHERE state IN ('released', 'failed') OR protocol = 'none';

-- Deleting a job looks in each table that refers to it.
DROP INDEX payments_of_job;
CREATE INDEX payments_of_job ON payments (job_id);
CREATE INDEX idempotency_keys_of_job ON idempotency_keys (job_id);
CREATE INDEX handles_of_job ON handles (job_id);
