paths:
  /exec/tool:
    post:
      operationId: runTool
      summary: Run a tool
      description: Runs one of the built-in tools. A dry run costs less, and has no outside effect.
      complete:
        job: /exec/tool
        reply: {description: "The tool ran, and completed or failed.", schema: ToolReply}
  /exec/simulate:
    post:
      operationId: simulateTool
      summary: Dry-run a tool for free
      description: Always a dry run, and limited for each address. A pure tool gives its true answer.
      complete:
        job: /exec/tool
        reply: {description: "The tool ran, and completed or failed.", schema: ToolReply}
  /exec/tools:
    get:
      operationId: listTools
      summary: List the tools and their arguments
      complete:
        reply: {description: The tools that this caller may see., schema: Tools}
  /mcp:
    post:
      operationId: sendMcpMessage
      summary: Send a message to the MCP server
      description: >-
        MCP's Streamable HTTP transport, for revisions 2025-03-26 to 2026-07-28. Offers
        and refusals come as a tool's result, and payments go in `_meta`.
      requestBody: &mcpRequest
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/McpMessage"}}}
      responses: &mcpResponses
        "202": {description: A notification gets no answer.}
        "400": &mcpFault
          description: A JSON-RPC error, or HTTP's own `invalid_request` or `too_large`.
          content:
            application/json: {schema: {$ref: "#/components/schemas/McpMessage"}}
            application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}
        "404": *mcpFault
        "413": *mcpFault
      complete: &mcpHints
        errors: [403]
        reply: {description: A JSON-RPC response., schema: McpMessage}
  /mcp/jsonrpc:
    post:
      operationId: sendMcpMessageByAlias
      summary: The same as /mcp
      requestBody: *mcpRequest
      responses: *mcpResponses
      complete: *mcpHints

schemas:
  McpMessage:
    type: object
    required: [jsonrpc]
    properties:
      jsonrpc: {type: string, const: "2.0"}
      id: {type: [string, number, "null"]}
      method: {type: string}
      params: {type: object}
      result: {type: object}
      error: {type: object}
    examples: [{jsonrpc: "2.0", id: 1, method: tools/list}]
  ToolReply:
    allOf: [{$ref: "#/components/schemas/Envelope"}]
    type: object
    required: [tool, dryRun, status, result, iamApproved]
    properties:
      tool: {type: string}
      dryRun: {type: boolean}
      status: {type: string, enum: [completed, failed]}
      result:
        type: object
        required: [output, exitCode]
        properties:
          output: {description: "The tool's answer, or null if it failed."}
          exitCode: {type: integer, enum: [0, 1]}
          error: {type: string}
          warnings: {$ref: "#/components/schemas/Warnings"}
      warnings: {$ref: "#/components/schemas/Warnings"}
      iamApproved: {type: boolean, const: true}
    examples:
      - {tool: math_compute, dryRun: true, status: completed, result: {output: "0.3", exitCode: 0},
         iamApproved: true}
  Tools:
    type: object
    required: [tools, blocked]
    properties:
      tools:
        type: array
        items:
          type: object
          required: [name, description, inputSchema, example]
          properties:
            name: {type: string}
            description: {type: string}
            inputSchema: {type: object}
            example: {type: object}
      blocked: {type: array, items: {type: string}, description: Names that are always 403.}
