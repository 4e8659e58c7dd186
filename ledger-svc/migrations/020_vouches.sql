-- One row. A replica with no checkpoint of its own raises `asked`, and waits for a running one to
-- raise `answered`. A backup holds old answers, but gives no new one.
CREATE TABLE vouches (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  asked    bigint  NOT NULL,
  answered bigint  NOT NULL
);
INSERT INTO vouches (asked, answered) VALUES (0, 0);
