-- Each change of the log's key: its entry, and a proof under a checkpoint that both keys signed.
-- It is kept because the old key's signature cannot be made again.
CREATE TABLE handovers (
  entry_index bigint PRIMARY KEY,
  proof       bytea NOT NULL
);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON handovers
  FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
