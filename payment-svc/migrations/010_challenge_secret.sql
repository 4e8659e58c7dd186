-- The one key that marks MPP challenges as ours, for every replica and across restarts.
CREATE TABLE challenge_secret (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  secret text NOT NULL
);
