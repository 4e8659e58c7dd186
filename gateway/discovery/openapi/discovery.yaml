paths:
  /:
    get:
      operationId: getPage
      summary: Get the page for people
      complete:
        key: never
        reply: {description: The page., content: {text/html: {schema: {type: string}}}}
  /assets/{name}:
    get:
      operationId: getAsset
      summary: Get a script, style or icon of the page
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}, example: icon.svg}
      complete:
        key: never
        errors: [404]
        reply:
          description: The file.
          content: {text/javascript: {}, text/css: {}, image/svg+xml: {}}
  /openapi.json:
    get:
      operationId: getOpenApi
      summary: Get the OpenAPI document
      complete:
        reply:
          description: This document.
          content: {application/json: {schema: {type: object}}}
  /llms.txt:
    get:
      operationId: getLlmsText
      summary: Get the guide for language models
      complete:
        reply: {description: Markdown., content: {text/plain: {schema: {type: string}}}}
  /catalog.json:
    get:
      operationId: getCatalog
      summary: List the operations, their prices and the ways to pay
      complete:
        reply: {description: What this caller is offered., schema: Catalog}
  /.well-known/x402:
    get:
      operationId: listPaidResources
      summary: List the paid URLs, for directories
      complete:
        reply: {description: Each answers an empty POST with offers., schema: PaidResources}
  /stats:
    get:
      operationId: getStats
      summary: Get the count of jobs, their latency and the log's key
      complete:
        reply: {description: "From the log, and so for all gateways.", schema: Stats}
  /health.json:
    get:
      operationId: getHealth
      summary: Get the state of each service and runtime
      complete:
        key: never
        reply: {description: It is a 200 in an outage too., schema: Health}
  /healthz:
    get:
      operationId: isAlive
      summary: Check that the gateway is up
      complete:
        key: never
        reply: {description: It is., content: {text/plain: {schema: {type: string, const: "ok\n"}}}}
  /readyz:
    get:
      operationId: isReady
      summary: Check that every service is up
      complete:
        key: never
        reply: {description: They are., content: {text/plain: {schema: {type: string, const: "ok\n"}}}}

schemas:
  Catalog:
    type: object
    required: [url, operations, payment]
    properties:
      url: {type: string, format: uri}
      operations:
        type: array
        items:
          type: object
          required: [name, description, route, isTool, hasRealRun, example, prices]
          properties:
            name: {type: string}
            description: {type: string}
            route: {type: string, description: Where to POST.}
            isTool: {type: boolean}
            hasRealRun: {type: boolean, description: False for a tool that has only a dry run.}
            example: {type: object, description: A body that works.}
            prices:
              description: Cheapest first. There are none where payments are off.
              type: array
              items:
                type: object
                required: [class, amount, varies]
                properties:
                  class: {type: string}
                  amount: {$ref: "#/components/schemas/Dollars"}
                  varies: {type: boolean, description: The request chooses how much is bought.}
      payment:
        type: [object, "null"]
        required: [network, currency, payTo, ways]
        properties:
          network: {type: string}
          currency: {type: string}
          payTo: {$ref: "#/components/schemas/Address"}
          ways:
            type: array
            items:
              type: object
              properties: {name: {type: string}, title: {type: string}, description: {type: string}}
  PaidResources:
    type: object
    required: [version, resources]
    properties:
      version: {type: integer, const: 1}
      resources: {type: array, items: {type: string, format: uri}}
      instructions: {type: string}
  Stats:
    type: object
    required: [executions, avgLatencyMs, medianLatencyMs, logSize, logKey]
    properties:
      executions: {type: integer, description: Every job that has a receipt.}
      avgLatencyMs: {type: number, description: "Until the result was ready, over the last 1,000 jobs."}
      medianLatencyMs: {type: number}
      logSize: {type: integer}
      logKey: {type: string, description: The log's verifier key. It proves nothing until you pin it.}
  Health:
    type: object
    required: [status, services, runtimes, paused]
    properties:
      paused:
        description: What the operator has paused.
        type: object
        required: [all, operations]
        properties:
          all: {type: boolean}
          operations: {type: array, items: {type: string}}
      status: {type: string, enum: [ok, degraded]}
      services: {type: object, additionalProperties: &state {type: string, enum: [ok, down]}}
      runtimes:
        type: object
        additionalProperties:
          type: object
          required: [status, problem, lastSuccessAt, successRate, recentCalls]
          properties:
            status: *state
            problem: {type: [string, "null"]}
            lastSuccessAt: {type: [string, "null"], format: date-time}
            successRate:
              description: The share of `recentCalls` that got a result and not a 503.
              type: [number, "null"]
              minimum: 0
              maximum: 1
            recentCalls: {type: integer, maximum: 100}
