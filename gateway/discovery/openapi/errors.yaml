# One response for each status. A description names every code that goes with its status.
400:
  description: >-
    `invalid_request`, `invalid_payment`, `invalid_allowance` or `invalid_proof`. Nothing was charged.
  schema: Problem
  example: {status: 400, code: invalid_request, detail: command must not be empty.}
401:
  description: "`invalid_api_key`, `api_key_required`, `session_token_required` or `invalid_sign_in`."
  schema: Problem
  example:
    status: 401
    code: api_key_required
    detail: "Send an API key as X-API-Key, or as Authorization: Bearer."
402:
  description: >-
    `payment_required`, or `payment_refused` if one was sent. It always has offers. An empty body
    gets this too, as a quote.
  schema: Offers
  example:
    status: 402
    code: payment_required
    detail: Pay with one of the offers in this reply, or send an API key.
    amount: "0.01"
    currency: USDC
    network: base
    x402Version: 1
    accepts:
      - scheme: exact
        network: base
        maxAmountRequired: "10000"
        asset: "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
        payTo: "0x1111111111111111111111111111111111111111"
        maxTimeoutSeconds: 300
403:
  description: >-
    `denied` by the operator's policy, `approval_required`, `payer_blocked`, `allowance_revoked`,
    `credit_frozen`, or at /mcp `origin_not_allowed`. Nothing was charged.
  schema: Problem
  example:
    status: 403
    code: denied
    detail: The tool bash is blocked. Run commands in a sandbox with POST /exec.
    iamApproved: false
404:
  description: "`not_found`, or `no_active_sandbox`."
  schema: Problem
  example: {status: 404, code: not_found, detail: This log has no entry with that proofHash.}
409:
  description: >-
    `conflict`: the payment or the idempotency key belongs to another request, or a session would
    last too long. `session_paused`: resume it. `session_rolled_back`: a crash took what came after
    `savedAt`; resume it to go on from there. `no_time_left`: extend it first. `cannot_save`: its
    files are too large to save, or a path is too long. Nothing was charged.
  schema: Problem
  example: {status: 409, code: conflict, detail: This key was used for another request.}
410:
  description: >-
    The stored reply is gone: `result_expired` or `refunded`. Or it is `result_lost`: the job may
    have run, will not run again, and is refunded. Or the session has ended: `session_expired`,
    `session_stopped`, `session_killed` or `session_lost`.
  schema: Problem
  example: {status: 410, code: result_expired, detail: This job's result has expired.}
413:
  description: "`too_large`."
  schema: Problem
  example: {status: 413, code: too_large, detail: The body must be at most 2097152 bytes here.}
429:
  description: >-
    `rate_limited`, `allowance_exhausted`, `too_many_sessions`, `session_busy` or `store_quota`.
    Nothing was charged.
  headers: {Retry-After: {$ref: "#/components/headers/RetryAfter"}}
  schema: Problem
  example: {status: 429, code: rate_limited, detail: Too many calls. Try again shortly.}
501:
  description: "The operator has not set this up: `no_store` or `no_port_domain`. Nothing was charged."
  schema: Problem
  example: {status: 501, code: no_port_domain, detail: This server has no domain for ports.}
503:
  description: >-
    Send the same request again. `overloaded`, `unavailable`, `image_building`, `paused`, `in_progress`,
    `settlement_unavailable`, `store_unavailable` and `store_full` cost nothing. After
    `settlement_unknown`, `paid_not_run` or `result_pending` the money may have moved, and the
    repeat collects the result.
  headers: {Retry-After: {$ref: "#/components/headers/RetryAfter"}}
  schema: Problem
  example: {status: 503, code: overloaded, detail: Every sandbox is busy. Try again shortly.}
Other:
  description: >-
    A request that HTTP itself refuses, such as 431 `too_large` for its headers, or 415
    `unsupported_media_type` for a body's encoding.
  schema: Problem
  example: {status: 431, code: too_large, detail: The request's headers must be at most 32 KiB.}
