-- The nonce of each challenge with which a wallet has lately signed in, so that it works once.
CREATE TABLE sign_ins (
  nonce text PRIMARY KEY,
  expires_at timestamptz NOT NULL
);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at);

CREATE INDEX accounts_of_owner ON accounts (owner);
-- Its owner has replaced its keys, so a replay of its purchase gives no more.
ALTER TABLE accounts ADD keys_replaced boolean NOT NULL DEFAULT false;
