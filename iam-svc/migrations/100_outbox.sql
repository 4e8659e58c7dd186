-- The gateways' `admin` entries that have yet to reach the ledger.
CREATE TABLE outbox (
  position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  event_id text   NOT NULL UNIQUE,
  event    bytea  NOT NULL
);
