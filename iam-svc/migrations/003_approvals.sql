-- Requests that need an operator's word.
CREATE TABLE approvals (
  id         text COLLATE "C" PRIMARY KEY,
  sequence   bigint      GENERATED ALWAYS AS IDENTITY UNIQUE,
  -- Who may use it: a key's id, or the grant of a caller with no key.
  caller     text        NOT NULL,
  has_key    boolean     NOT NULL,
  -- What they may use it for: a digest of the operation and all of its arguments.
  digest     bytea       NOT NULL,
  -- A tollbox.iam.v1.ApprovalRequest, for the operator to read.
  request    bytea       NOT NULL,
  -- NULL until the operator decides.
  approved   boolean,
  note       text        NOT NULL DEFAULT '',
  -- The one job that it was spent on.
  job_id     text        CHECK (job_id IS NULL OR approved),
  expires_at timestamptz NOT NULL
);
CREATE INDEX approvals_by_caller ON approvals (caller, digest);
CREATE INDEX approvals_by_job ON approvals (job_id) WHERE job_id IS NOT NULL;
CREATE INDEX approvals_by_expiry ON approvals (expires_at);
