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

schemas:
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
