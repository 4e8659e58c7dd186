-- Sessions. A row outlasts its session, so that a late call is told what became of it.
CREATE TABLE sessions (
  -- The id of the job that started it.
  id         text        PRIMARY KEY,
  sequence   bigint      GENERATED ALWAYS AS IDENTITY UNIQUE,
  -- Its owner is the key, or else the payer, in lower case. With neither, only a token finds it.
  key_id     text        NOT NULL,
  payer      text        NOT NULL,
  -- Whose places it counts against. Keys with one name share them.
  grant_name text        NOT NULL,
  label      text        NOT NULL,
  image      text        NOT NULL DEFAULT '',
  executor   text        NOT NULL DEFAULT '',
  -- A tollbox.session.v1.State. Expiry is told by the clock, and not here.
  state      text        NOT NULL,
  created_at timestamptz NOT NULL,
  expires_at timestamptz NOT NULL
);
CREATE INDEX ON sessions (key_id, payer, expires_at);
CREATE INDEX ON sessions (grant_name, expires_at);
CREATE INDEX ON sessions (expires_at);

-- A token itself is never stored. Each replay of a session's start makes another.
CREATE TABLE session_tokens (
  hash       bytea  PRIMARY KEY,
  sequence   bigint GENERATED ALWAYS AS IDENTITY,
  session_id text   NOT NULL REFERENCES sessions ON DELETE CASCADE
);
CREATE INDEX ON session_tokens (session_id);

-- So that a job adds its time once, however many attempts it takes.
CREATE TABLE session_extensions (
  session_id text NOT NULL REFERENCES sessions ON DELETE CASCADE,
  job_id     text NOT NULL,
  PRIMARY KEY (session_id, job_id)
);
