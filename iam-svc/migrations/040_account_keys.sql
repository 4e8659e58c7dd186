CREATE INDEX keys_of_account ON keys (account_id, sequence) WHERE account_id <> '';
