-- What a job was asked and what it answered. Private, and deleted once it has expired.
CREATE TABLE results (
  job_id     text COLLATE "C" PRIMARY KEY,
  salt       bytea       NOT NULL,
  reply      bytea       NOT NULL,
  -- With its secrets redacted.
  request    bytea       NOT NULL,
  expires_at timestamptz NOT NULL
);
CREATE INDEX results_by_expiry ON results (expires_at);

-- Not compressed, because that would happen while the log's head is locked.
ALTER TABLE results ALTER reply SET STORAGE EXTERNAL, ALTER request SET STORAGE EXTERNAL;
