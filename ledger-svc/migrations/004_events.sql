-- The private index of denials, faults and administrators' actions: who, which entries never say.
CREATE TABLE events (
  entry_index bigint      PRIMARY KEY,
  time        timestamptz NOT NULL,
  kind        text        NOT NULL,
  request_id  text,
  job_id      text,
  -- The operation that was refused, or the admin method that was called.
  action      text        NOT NULL,
  target      text,
  code        text,
  rule        text,
  key_id      text,
  grant_name  text,
  payer       text,
  agent_id    text,
  address     text
);
CREATE INDEX events_by_time ON events (time);
