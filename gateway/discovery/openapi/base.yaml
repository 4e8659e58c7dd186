# The document, less its errors and routes. Each tag has a file of `paths` and their `schemas`.
#
# An entry under `paths` is an OpenAPI operation, but for `complete`, from which
# openapi_operation.cc makes the rest:
#   reply    the 200: its description, the name of its JSON's schema, and any other content or headers
#   job      the route in operations/ that gives its description and body, and there its price
#   errors   statuses beyond those of every route and of every job
#   key      `always` or `never`. Otherwise a key is optional where payments are on.
#   selling  it is left out where payments are off
#   session  it takes a session's token and any `{id}`, and is left out where sessions are hidden
# A job's example needs no envelope: it is given the one below.
openapi: "3.1.0"
info:
  title: Tollbox
  version: "@PROJECT_VERSION@"
  summary: Sandboxed execution, with receipts that anyone can verify.
  description: >-
    Runs a tool, or your own code in a fresh sandbox. Where an operation has `x-payment-info`, a
    request with no credential gets a 402 with offers: pay one, and send the request again. Send an
    `Idempotency-Key`, and repeat the request after a 503 or a lost reply: it runs and is charged
    once. `null` for an optional member means absent. Replies may gain members.
  x-guidance: >-
    To run a shell command in a fresh sandbox, POST /exec with {"command": "echo hi"}. To keep files
    and processes between calls, start a session at POST /sessions. An operation with
    `x-payment-info` answers 402 with offers: pay one, and send the same request again. For many
    calls, buy credit once at POST /credits and send its key as X-API-Key, which needs no signature
    and waits for no chain. Send a random Idempotency-Key with each job, and repeat the request after
    a 503. /llms.txt has every operation with its price and an example.
  license: {name: Apache 2.0, identifier: Apache-2.0}
tags:
  - {name: Code, description: Run your own code in a sandbox that is used once.}
  - {name: Tools, description: Run one of the built-in tools.}
  - {name: Sessions, description: "A sandbox that lasts between commands, and can be paused and forked."}
  - {name: Accounts, description: "Credit, allowances and approvals."}
  - {name: Receipts, description: The signed Merkle log that holds every job's receipt.}
  - {name: Discovery, description: What this server offers and how it is faring.}
components:
  securitySchemes:
    ApiKey: {type: apiKey, in: header, name: X-API-Key}
    Bearer: {type: http, scheme: bearer, description: The same key.}
  parameters:
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: Random. The same key, payer and request get the stored reply, free.
      schema: {type: string}
      example: 0b9f6c1e-5d0a-4b53-9a0e-3c8f2f6d7a41
    Id: {name: id, in: path, required: true, schema: {type: string}}
    SessionToken:
      name: X-Session-Token
      in: header
      description: >-
        From POST /sessions. It opens that session and its snapshots, and pays for nothing. The key
        that started the session does not need it.
      schema: {type: string}
  headers:
    RequestId:
      description: Names this request in the operator's logs.
      required: true
      schema: {type: string}
    Replayed:
      description: Present if this is a stored reply.
      schema: {type: string, const: "true"}
    RetryAfter:
      description: Seconds to wait.
      required: true
      schema: {type: string, pattern: "^[0-9]+$"}
  schemas:
    Hash: {type: string, pattern: "^0x[0-9a-f]{64}$"}
    Address: {type: string, pattern: "^0x[0-9a-fA-F]{40}$"}
    Dollars: {type: string, pattern: '^[0-9]+\.[0-9]{2,6}$', examples: ["0.01"]}
    AgentId: {type: [string, number], description: A label for the operator's records. It proves nothing.}
    DryRun: {type: boolean, default: true, description: "No outside effect, at the lower price."}
    Warnings:
      description: What the request held that was ignored. Absent if there was nothing.
      type: array
      items: {type: string}
    LimitExceeded:
      description: The limit that stopped the job, if one did.
      type: [string, "null"]
      enum: [null, wall_time, cpu, memory, processes, disk, output]
    LiveOutput:
      description: >-
        The reply to `Accept: text/event-stream`. The events are `start` `{jobId}`, then `stdout` and
        `stderr` `{text}`, and last `result`, which is the JSON reply, or `error`.
      type: string

    Envelope:
      description: What every job's reply has. The receipt's reply digest leaves it out.
      type: object
      required: [jobId, proofHash, proofSalt, paymentProtocol, charged, replayed, latencyMs]
      properties:
        jobId: {type: string, format: uuid}
        proofHash: {$ref: "#/components/schemas/Hash", description: The receipt's leaf hash in the log.}
        proofSalt: {$ref: "#/components/schemas/Hash", description: Salts the receipt's two digests.}
        paymentProtocol: {type: string, description: "How it was paid; `internal` or `none` if free."}
        charged: {type: boolean}
        replayed: {type: boolean, description: "A stored reply, with no new run or charge."}
        latencyMs: {type: integer, minimum: 0}
      examples:
        - jobId: 7c0e1c52-3b1f-4a8e-9d57-2f4b6a90c3de
          proofHash: "0x5b1e7f0c9a4d23e86f71b0c5d9e2a4378c6f1d0b9e5a7c3284f6d1b0a9c8e7f2"
          proofSalt: "0xc41a9e07b3d85f62a0e9c7d1438b5f6e2a7d90c1b4e83f5a6d2c0b9e7f1a4d38"
          paymentProtocol: internal
          charged: false
          replayed: false
          latencyMs: 34

    Problem:
      description: RFC 9457.
      type: object
      required: [status, code, detail]
      properties:
        status: {type: integer}
        code: {type: string, description: Stable.}
        detail: {type: string, description: The cause and the cure.}
        type: {type: string, format: uri}
        title: {type: string}
        iamApproved: {type: boolean, const: false}
        diskFull: {type: boolean, const: true, description: The session has no room for the file.}
        rule: {type: string, description: The place in the policy that decided.}
        approvalId: {type: string}
        expiresAt: {type: string, format: date-time, description: When the approval lapses.}
        proofHash: {$ref: "#/components/schemas/Hash", description: The refusal's entry in the log.}
        jobId: {type: string, format: uuid, description: The job that may have been paid for.}
        savedAt: {$ref: "#/components/schemas/SavedAt"}
        cause:
          description: Why the session went back to `savedAt`.
          type: string
          enum: [executor_lost, sandbox_died]
    Offers:
      allOf: [{$ref: "#/components/schemas/Problem"}]
      type: object
      required: [amount, currency, network, x402Version, accepts]
      properties:
        amount: {$ref: "#/components/schemas/Dollars"}
        currency: {type: string}
        network: {type: string}
        erc7710: {type: string, description: How to pre-approve a limit.}
        x402Version: {type: integer, enum: [1, 2]}
        error: {type: string}
        accepts:
          type: array
          minItems: 1
          items:
            type: object
            required: [scheme, network, asset, payTo, maxTimeoutSeconds]
            properties:
              scheme: {type: string}
              network: {type: string}
              amount: {type: string, description: "In atomic units, in version 2."}
              maxAmountRequired: {type: string, description: "The same, in version 1."}
              asset: {$ref: "#/components/schemas/Address"}
              payTo: {$ref: "#/components/schemas/Address"}
              maxTimeoutSeconds: {type: integer}
              resource: {type: string}
              description: {type: string}
              mimeType: {type: string}
              extra: {type: object}
        resource: {type: object}
        extensions: {type: object}
