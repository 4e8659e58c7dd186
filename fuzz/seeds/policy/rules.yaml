version: "1"
default: allow
hide: [http_get]
tools:
  exec:
    require:
      - conditions:
          - {path: args.timeout_ms, op: lte, value: 30000}
          - {path: grant, op: not_in, value: [a, 2, null]}
    require_approval_if:
      - conditions: [{path: args.command, op: regex, value: '\brm\b'}]
        reason: |
          Ask first.
    limits:
      - {counter: time, window: 90, max: 5000, increment_from: args.timeout_ms, scope: payer}
  sandbox.run: {action: deny, rate_limit: 10/minute}
all_tools:
  limits: [{counter: spend, window: day, max: 0.03, increment_from: price}]
