-- The rest of a session's Lifecycle, which iam-svc/sessions/lifecycle.h explains. Its expiry is now
-- recorded too, once its sandbox has gone.
ALTER TABLE sessions
  ADD COLUMN instance     text        NOT NULL DEFAULT '',
  ADD COLUMN epoch        bigint      NOT NULL DEFAULT 0,
  ADD COLUMN delivered    boolean     NOT NULL DEFAULT false,
  ADD COLUMN seen_at      timestamptz,
  ADD COLUMN silent_since timestamptz,
  ADD COLUMN lost_at      timestamptz,
  -- When a gateway is next asked to renew its sandbox.
  ADD COLUMN due_at       timestamptz NOT NULL DEFAULT 'epoch';
CREATE INDEX ON sessions (due_at) WHERE NOT closed;

-- The stretch of a session's time that one job bought: its start, or an extension.
CREATE TABLE session_purchases (
  job_id     text        PRIMARY KEY,
  session_id text        NOT NULL REFERENCES sessions ON DELETE CASCADE,
  starts_at  timestamptz NOT NULL,
  ends_at    timestamptz NOT NULL,
  -- We lost some of it, and payment-svc may not know yet.
  owed       boolean     NOT NULL DEFAULT false
);
CREATE INDEX ON session_purchases (session_id);
CREATE INDEX ON session_purchases (job_id) WHERE owed;

-- Earlier sessions have no record of what each job bought, so each gets the same share back.
INSERT INTO session_purchases (job_id, session_id, starts_at, ends_at)
SELECT job_id, id, created_at, expires_at
FROM sessions JOIN (SELECT id, id AS job_id FROM sessions WHERE state <> 'STATE_STARTING'
                    UNION SELECT session_id, job_id FROM session_extensions) AS jobs USING (id)
ON CONFLICT DO NOTHING;
DROP TABLE session_extensions;

UPDATE sessions SET
  delivered = EXISTS (SELECT FROM session_tokens WHERE session_id = id),
  seen_at = CASE WHEN state <> 'STATE_STARTING' THEN least(now(), expires_at) END,
  closed = closed OR state = 'STATE_LOST' OR expires_at <= now(),
  state = CASE WHEN state IN ('STATE_STARTING', 'STATE_ACTIVE') AND expires_at <= now()
               THEN 'STATE_EXPIRED' ELSE state END;
