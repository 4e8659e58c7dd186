# One agent's own policy: a shell with short jobs, a budget, and a person before anything is
# published.
#
#   tollbox keys create agent --policy examples/policies/coding-agent.yaml --expires 30d
version: "1"
default: deny
tools:
  hash_generate: {}
  exec:
    require:
      - conditions:
          - {path: args.timeout_ms, op: lte, value: 30000}
        on_deny: Keep a command to 30 seconds.
    require_approval_if:
      - conditions:
          - {path: args.command, op: regex, value: '\b(git\s+push|npm\s+publish)\b'}
        reason: Publishing needs a person.
    rate_limit: {max: 60, window: 60}
all_tools:
  limits:
    - {counter: spend, window: day, max: 5.00, increment_from: price}
