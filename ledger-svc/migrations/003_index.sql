-- The private index, which answers the operator's questions. No proof depends on it.
CREATE TABLE jobs (
  job_id         text COLLATE "C" PRIMARY KEY,
  entry_index    bigint      NOT NULL,
  time           timestamptz NOT NULL,
  request_id     text,
  operation      text        NOT NULL,
  dry_run        boolean     NOT NULL,
  exit_code      integer     NOT NULL,
  limit_exceeded text,
  protocol       text        NOT NULL,
  amount         bigint      NOT NULL,
  key_id         text,
  grant_name     text,
  payer          text,
  agent_id       text,
  address        text
);
CREATE INDEX jobs_by_time ON jobs (time);
CREATE INDEX jobs_by_operation ON jobs (operation, time);
CREATE INDEX jobs_by_request ON jobs (request_id) WHERE request_id IS NOT NULL;
CREATE INDEX jobs_by_key ON jobs (key_id, time) WHERE key_id IS NOT NULL;
CREATE INDEX jobs_by_payer ON jobs (lower(payer), time) WHERE payer IS NOT NULL;
CREATE INDEX jobs_by_agent ON jobs (agent_id, time) WHERE agent_id IS NOT NULL;

CREATE TABLE settlements (
  payment_id  text COLLATE "C" PRIMARY KEY,
  entry_index bigint      NOT NULL,
  time        timestamptz NOT NULL,
  protocol    text        NOT NULL,
  amount      bigint      NOT NULL,
  reference   text
);
CREATE INDEX settlements_by_time ON settlements (time);
CREATE INDEX settlements_by_reference ON settlements (reference);

-- There is no foreign key to `jobs`: a job that captures first is settled before it has a receipt.
CREATE TABLE settled_jobs (
  payment_id text COLLATE "C" NOT NULL,
  job_id     text COLLATE "C" NOT NULL,
  PRIMARY KEY (payment_id, job_id)
);
CREATE INDEX settled_jobs_by_job ON settled_jobs (job_id);
