-- The sum of an allowance's debts that are not redeemed, so that a hold need not add them up.
ALTER TABLE allowances ADD owed bigint NOT NULL DEFAULT 0;
UPDATE allowances SET owed = (
  SELECT coalesce(sum(amount), 0) FROM debts WHERE allowance_id = id AND paid_block IS NULL);

CREATE FUNCTION count_debts() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  IF TG_OP <> 'DELETE' THEN
    UPDATE allowances SET owed = owed + total
    FROM (SELECT allowance_id, sum(amount) AS total FROM added
          WHERE paid_block IS NULL GROUP BY allowance_id) AS sums
    WHERE id = allowance_id;
  END IF;
  IF TG_OP <> 'INSERT' THEN
    UPDATE allowances SET owed = owed - total
    FROM (SELECT allowance_id, sum(amount) AS total FROM removed
          WHERE paid_block IS NULL GROUP BY allowance_id) AS sums
    WHERE id = allowance_id;
  END IF;
  RETURN NULL;
END $$;

CREATE TRIGGER count_inserted AFTER INSERT ON debts REFERENCING NEW TABLE AS added
  FOR EACH STATEMENT EXECUTE FUNCTION count_debts();
CREATE TRIGGER count_updated AFTER UPDATE ON debts REFERENCING OLD TABLE AS removed NEW TABLE AS added
  FOR EACH STATEMENT EXECUTE FUNCTION count_debts();
CREATE TRIGGER count_deleted AFTER DELETE ON debts REFERENCING OLD TABLE AS removed
  FOR EACH STATEMENT EXECUTE FUNCTION count_debts();
