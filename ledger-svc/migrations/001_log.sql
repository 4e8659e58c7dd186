-- The Merkle log. Everything in it but `subject` is public.
CREATE TABLE entries (
  index     bigint PRIMARY KEY CHECK (index >= 0),
  kind      text   NOT NULL,
  -- What the entry is about, such as a job's id. It makes appending idempotent.
  subject   text   COLLATE "C" NOT NULL,
  -- Canonical JSON. An entry bundle gives each entry's length 16 bits.
  entry     bytea  NOT NULL CHECK (length(entry) <= 65535),
  leaf_hash bytea  NOT NULL CHECK (length(leaf_hash) = 32),
  -- The hashes of the subtrees that this leaf completes, from level 1 upward, joined.
  subtrees  bytea  NOT NULL,
  UNIQUE (subject, kind)
);
CREATE INDEX entries_by_hash ON entries (leaf_hash);

-- One row. A writer locks it for the length of its transaction, so replicas need no leader.
CREATE TABLE head (
  only_row     boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  size         bigint  NOT NULL,
  -- The hashes of the tree's right edge, joined.
  frontier     bytea   NOT NULL,
  -- A signed note of that size and root.
  checkpoint   bytea   NOT NULL,
  verifier_key text    NOT NULL
);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION 'the log is append-only: % on % is refused', TG_OP, TG_TABLE_NAME;
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON entries
  FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER never_removed BEFORE DELETE OR TRUNCATE ON head
  FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER only_grows BEFORE UPDATE ON head FOR EACH ROW
  WHEN (NEW.size < OLD.size OR (NEW.size = OLD.size AND NEW.frontier <> OLD.frontier))
  EXECUTE FUNCTION refuse_change();
