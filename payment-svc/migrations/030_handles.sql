-- Whoever holds a handle may collect its job's result, once that is paid for.
CREATE TABLE handles (
  -- SHA-256 of the handle.
  hash bytea PRIMARY KEY,
  job_id uuid NOT NULL REFERENCES jobs
);
