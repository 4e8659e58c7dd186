-- API keys. A key itself is never stored.
CREATE TABLE keys (
  -- Not a secret: it names the key in logs and in the ledger's index.
  id         text        PRIMARY KEY,
  -- The key's SHA-256. Keys are random, so a slow or salted hash would add nothing.
  hash       bytea       NOT NULL UNIQUE,
  grant_name text        NOT NULL,
  billing    text        NOT NULL,
  admin      boolean     NOT NULL,
  -- Who keeps this row up to date. Those from 'config' follow the configuration at each start.
  source     text        NOT NULL,
  created_at timestamptz NOT NULL,
  revoked_at timestamptz
);
