ALTER TABLE jobs
  ADD session_id     text,
  ADD elapsed_micros bigint,
  ADD wall_micros    bigint,
  ADD cpu_micros     bigint;

CREATE INDEX jobs_by_session ON jobs (session_id, time) WHERE session_id IS NOT NULL;
CREATE INDEX jobs_by_grant ON jobs (grant_name, time) WHERE grant_name IS NOT NULL;
CREATE INDEX refunds ON entries (index) WHERE kind = 'refund';
CREATE INDEX jobs_by_entry ON jobs (entry_index);
CREATE INDEX events_by_request ON events (request_id) WHERE request_id IS NOT NULL;
CREATE INDEX events_by_job ON events (job_id) WHERE job_id IS NOT NULL;
