# The pre-execution stack, in its usual order. The first refusal ends the chain.
#
# These services' own documents disagree on their fields, so compare each `request` and `allow_if`
# with the deployment that you use, and put its address in each `url`. An answer that lacks a field
# named here refuses the call. So does a 402: Tollbox does not pay for checks.
checks:
  - name: memguard
    type: http
    url: http://127.0.0.1:8700/x402/memguard
    # Tollbox cannot see an agent's memory. The state that it can vouch for is the policy in force.
    request:
      agent_id: ${grant}
      memory_hash: ${policyDigest}
      expected_state: {}
    allow_if:
      - {path: drift_detected, op: eq, value: false}
      - {path: corruption_detected, op: eq, value: false}

  - name: noleak
    type: http
    url: http://127.0.0.1:8700/x402/noleak
    request:
      agent_id: ${grant}
      action: ${tool}
      context: ${redactedArgs}
    allow_if:
      - {path: clean, op: eq, value: true}
    reason_from: threats

  - name: ep-agentiam
    type: http
    url: http://127.0.0.1:8700/ep/validate
    headers:
      X-Agent-Key: {file: ep.key}
    request:
      agent_id: ${grant}
      proposal_id: ${jobId}
      policy_set_id: default
      amount_usd: ${price}
    allow_if:
      - {path: valid, op: eq, value: true}
    reason_from: violations

  - name: riskoracle
    type: http
    url: http://127.0.0.1:8700/risk/check
    request:
      agentId: ${grant}
      action: ${tool}
      context: ${redactedArgs}
    allow_if:
      - {path: riskScore, op: lte, value: 0.3}
    reason_from: recommendedAction
