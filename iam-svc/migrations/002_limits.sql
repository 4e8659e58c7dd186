-- What one caller has used of one limit in one window.
CREATE TABLE counters (
  -- A JSON list of those three.
  key        text COLLATE "C" PRIMARY KEY,
  used       bigint      NOT NULL CHECK (used >= 0),
  expires_at timestamptz NOT NULL
);
CREATE INDEX counters_by_expiry ON counters (expires_at);

-- What each job was counted against, so that it counts once and can be given back.
CREATE TABLE reservations (
  job_id     text COLLATE "C" PRIMARY KEY,
  -- The latest attempt that was authorized or cancelled.
  attempt    integer     NOT NULL,
  cancelled  boolean     NOT NULL,
  -- Keys of `counters`, and what was added to each. Empty once cancelled.
  counters   text[]      NOT NULL,
  amounts    bigint[]    NOT NULL,
  expires_at timestamptz NOT NULL
);
CREATE INDEX reservations_by_expiry ON reservations (expires_at);
