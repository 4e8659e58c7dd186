-- A tollbox.session.v1.TokenKind.
ALTER TABLE session_tokens ADD COLUMN kind text NOT NULL DEFAULT 'TOKEN_KIND_UNSPECIFIED';

-- Time that is paid for, and that a timeout keeps off the session's clock.
ALTER TABLE sessions ADD COLUMN spare_us bigint NOT NULL DEFAULT 0;

ALTER TABLE snapshots ADD COLUMN name text NOT NULL DEFAULT '';
