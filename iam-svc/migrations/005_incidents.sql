-- What an operator has stopped. Lifting one deletes its row, and the ledger keeps the history.
CREATE TABLE restrictions (
  kind       text        NOT NULL CHECK (kind IN ('block', 'pause')),
  -- A payer in lower case, or an operation. Empty for the pause of everything.
  name       text        NOT NULL,
  reason     text        NOT NULL,
  created_at timestamptz NOT NULL,
  PRIMARY KEY (kind, name)
);

ALTER TABLE sessions
  -- Who paid for its start, in lower case, also where a key owns it.
  ADD COLUMN paid_by text    NOT NULL DEFAULT '',
  -- It was ended, and its executor has said that the sandbox is gone.
  ADD COLUMN closed  boolean NOT NULL DEFAULT false;
