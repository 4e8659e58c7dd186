-- One role for each service that has a schema. Each owns its own, and can see into no other.
-- Run this in Tollbox's database, as a superuser or as its owner with CREATEROLE, before the
-- services first start or at any time after. It is safe to repeat. It sets no password: use
-- \password tollbox_payment, and so on.
DO $$
DECLARE
  service text;
  owner text;
  object record;
BEGIN
  FOREACH service IN ARRAY ARRAY['payment', 'iam', 'ledger'] LOOP
    owner := 'tollbox_' || service;
    IF to_regrole(owner) IS NULL THEN
      EXECUTE format('CREATE ROLE %I LOGIN', owner);
    END IF;
    -- Only a member of a role may give it things, and go on to back them up.
    IF current_setting('is_superuser') = 'off' THEN
      EXECUTE format('GRANT %I TO %I', owner, current_user);
    END IF;
    EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), owner);
    EXECUTE format('CREATE SCHEMA IF NOT EXISTS %I', service);
    EXECUTE format('ALTER SCHEMA %I OWNER TO %I', service, owner);
    EXECUTE format('REVOKE ALL ON SCHEMA %I FROM PUBLIC', service);

    -- What a shared role made earlier. Indexes and sequences follow their tables.
    FOR object IN
      SELECT 'TABLE' AS kind, oid::regclass::text AS name FROM pg_class
       WHERE relnamespace = to_regnamespace(service) AND relkind IN ('r', 'p', 'v', 'm')
      UNION ALL
      SELECT 'ROUTINE', oid::regprocedure::text FROM pg_proc
       WHERE pronamespace = to_regnamespace(service)
    LOOP
      EXECUTE format('ALTER %s %s OWNER TO %I', object.kind, object.name, owner);
    END LOOP;
  END LOOP;
END $$;
