-- Policies that came with a key. A row never changes.
CREATE TABLE policies (
  digest text PRIMARY KEY,
  -- Canonical JSON.
  text   text NOT NULL
);

-- API keys. A key itself is never stored.
CREATE TABLE keys (
  -- Not a secret: it names the key in logs and in the ledger's index.
  id                text        PRIMARY KEY,
  sequence          bigint      GENERATED ALWAYS AS IDENTITY UNIQUE,
  -- The key's SHA-256. Keys are random, so a slow or salted hash would add nothing.
  hash              bytea       NOT NULL UNIQUE,
  grant_name        text        NOT NULL,
  billing           text        NOT NULL,
  account_id        text        NOT NULL,
  external_protocol text        NOT NULL,
  admin             boolean     NOT NULL,
  network           text        NOT NULL,
  -- A tollbox.job.v1.Limits.
  ceilings          bytea       NOT NULL,
  -- A digest in `policies`, a file's path, or empty for the server's policy.
  policy            text        NOT NULL,
  -- Such a row follows the configuration at each start, except that it stays revoked.
  from_config       boolean     NOT NULL,
  created_at        timestamptz NOT NULL,
  expires_at        timestamptz,
  revoked_at        timestamptz
);
