-- The rest of a session's Lifecycle, which iam-svc/sessions/lifecycle.h explains. Its expiry is now
-- recorded too, once its sandbox has gone. Lengths of time are in microseconds.
ALTER TABLE sessions
  ADD COLUMN delivered       boolean     NOT NULL DEFAULT false,
  ADD COLUMN epoch           bigint      NOT NULL DEFAULT 0,
  ADD COLUMN placed          boolean     NOT NULL DEFAULT false,
  ADD COLUMN instance        text        NOT NULL DEFAULT '',
  ADD COLUMN seen_at         timestamptz,
  ADD COLUMN unanswered_at   timestamptz,
  ADD COLUMN silence_us      bigint      NOT NULL DEFAULT 0,
  ADD COLUMN pause_on_expiry boolean     NOT NULL DEFAULT false,
  ADD COLUMN bought_at       timestamptz NOT NULL DEFAULT 'epoch',
  ADD COLUMN time_left_us    bigint      NOT NULL DEFAULT 0,
  ADD COLUMN refundable      boolean     NOT NULL DEFAULT false,
  ADD COLUMN pause           text        NOT NULL DEFAULT 'PAUSE_UNSPECIFIED',
  ADD COLUMN resuming_until  timestamptz,
  ADD COLUMN unreadable      boolean     NOT NULL DEFAULT false,
  ADD COLUMN processes_kept  boolean     NOT NULL DEFAULT false,
  ADD COLUMN resumed_unasked boolean     NOT NULL DEFAULT false,

  -- Its SaveTracker.
  ADD COLUMN unsaved         boolean     NOT NULL DEFAULT false,
  ADD COLUMN changed         boolean     NOT NULL DEFAULT false,
  ADD COLUMN newest_save     bigint      NOT NULL DEFAULT 0,
  ADD COLUMN save_began_at   timestamptz NOT NULL DEFAULT 'epoch',
  ADD COLUMN saving_until    timestamptz NOT NULL DEFAULT 'epoch',
  ADD COLUMN pausing         boolean     NOT NULL DEFAULT false,
  ADD COLUMN packing         boolean     NOT NULL DEFAULT false,
  ADD COLUMN committed_save  bigint      NOT NULL DEFAULT 0,
  ADD COLUMN saved_at        timestamptz,
  ADD COLUMN saved_bytes     bigint      NOT NULL DEFAULT 0,
  ADD COLUMN resting_until   timestamptz NOT NULL DEFAULT 'epoch',

  -- A tollbox.session.v1.Terms, and a tollbox.job.v1.Isolation.
  ADD COLUMN terms           bytea       NOT NULL DEFAULT '',
  ADD COLUMN isolation       bytea       NOT NULL DEFAULT '',
  ADD COLUMN had_port        boolean     NOT NULL DEFAULT false,
  ADD COLUMN room_bytes      bigint      NOT NULL DEFAULT 0,
  -- The one that it started from, whose objects it may need until it is closed.
  ADD COLUMN snapshot_id     text        NOT NULL DEFAULT '',
  -- When a gateway was last asked to look at its sandbox.
  ADD COLUMN patrolled_at    timestamptz NOT NULL DEFAULT 'epoch',
  -- When a gateway is next asked to delete its objects. Null if it needs them, or has none.
  ADD COLUMN purge_at        timestamptz;
CREATE INDEX ON sessions (snapshot_id) WHERE NOT closed;
CREATE INDEX ON sessions (purge_at) WHERE purge_at IS NOT NULL;

-- A tollbox.session.v1.Manifest can take megabytes, so it is kept apart from what is read often.
CREATE TABLE session_manifests (
  session_id text  PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
  manifest   bytea NOT NULL
);

-- The time that one job bought for a session: its start, or an extension.
CREATE TABLE session_purchases (
  job_id     text    PRIMARY KEY,
  sequence   bigint  GENERATED ALWAYS AS IDENTITY,
  session_id text    NOT NULL REFERENCES sessions ON DELETE CASCADE,
  bought_us  bigint  NOT NULL,
  -- How much of it we lost, and whether payment-svc may not know yet.
  unused_us  bigint  NOT NULL DEFAULT 0,
  owed       boolean NOT NULL DEFAULT false
);
CREATE INDEX ON session_purchases (session_id);
CREATE INDEX ON session_purchases (job_id) WHERE owed;

-- Each host name that leads to a port. A name itself is never stored.
CREATE TABLE session_ports (
  hash       bytea   PRIMARY KEY,
  sequence   bigint  GENERATED ALWAYS AS IDENTITY,
  session_id text    NOT NULL REFERENCES sessions ON DELETE CASCADE,
  port       integer NOT NULL,
  -- The job that last opened the port, by any name.
  job_id     text    NOT NULL,
  is_public  boolean NOT NULL
);
CREATE INDEX ON session_ports (session_id);

-- Sandboxes that may still exist, though their sessions have no more use for them.
CREATE TABLE stray_sandboxes (
  session_id   text        NOT NULL,
  executor     text        NOT NULL,
  instance     text        NOT NULL,
  epoch        bigint      NOT NULL,
  created_at   timestamptz NOT NULL,
  patrolled_at timestamptz NOT NULL DEFAULT 'epoch',
  PRIMARY KEY (session_id, instance, epoch)
);

-- One row for each attempt at a snapshot, until its objects have been deleted.
CREATE TABLE snapshots (
  id         text        PRIMARY KEY,
  sequence   bigint      GENERATED ALWAYS AS IDENTITY,
  job_id     text        NOT NULL,
  -- The session that it was taken from, which it outlives, and that session's owner and image.
  session_id text        NOT NULL,
  key_id     text        NOT NULL,
  payer      text        NOT NULL,
  grant_name text        NOT NULL,
  image      text        NOT NULL,
  -- Until it is committed, the digest is empty and the bytes are the room that is set aside.
  digest     text        NOT NULL DEFAULT '',
  bytes      bigint      NOT NULL,
  created_at timestamptz NOT NULL,
  -- Deleting it moves this into the past.
  expires_at timestamptz NOT NULL,
  -- When a gateway is next asked to delete its objects. Null until one has been.
  purge_at   timestamptz
);
CREATE UNIQUE INDEX ON snapshots (job_id) WHERE digest <> '';
CREATE INDEX ON snapshots (key_id, payer, created_at);
CREATE INDEX ON snapshots (expires_at);

CREATE TABLE snapshot_manifests (
  snapshot_id text  PRIMARY KEY REFERENCES snapshots ON DELETE CASCADE,
  manifest    bytea NOT NULL
);

-- The last release saved no files, so the sessions that are open are lost. It has no record of what
-- each job bought, so each gets the same share back.
INSERT INTO session_purchases (job_id, session_id, bought_us, unused_us, owed)
SELECT job_id, id, extract(epoch FROM expires_at - created_at) * 1e6,
       extract(epoch FROM expires_at - greatest(now(), created_at)) * 1e6, true
FROM sessions JOIN (SELECT id, id AS job_id FROM sessions
                    UNION SELECT session_id, job_id FROM session_extensions) AS jobs USING (id)
WHERE state = 'STATE_ACTIVE' AND expires_at > now()
ON CONFLICT DO NOTHING;
DROP TABLE session_extensions;

UPDATE sessions SET
  delivered = EXISTS (SELECT FROM session_tokens WHERE session_id = id),
  seen_at = CASE WHEN state <> 'STATE_STARTING' THEN least(now(), expires_at) END,
  refundable = state = 'STATE_ACTIVE' AND expires_at > now(),
  closed = state <> 'STATE_STARTING' OR expires_at <= now(),
  state = CASE WHEN state NOT IN ('STATE_STARTING', 'STATE_ACTIVE') THEN state
               WHEN expires_at <= now() THEN 'STATE_EXPIRED'
               WHEN state = 'STATE_ACTIVE' THEN 'STATE_LOST' ELSE state END;
