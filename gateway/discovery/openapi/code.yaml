paths:
  /exec:
    post:
      operationId: exec
      summary: Run a bash command
      complete:
        job: /exec
        reply:
          description: The command ran, whatever became of it.
          schema: ExecReply
          content: {text/event-stream: {schema: {$ref: "#/components/schemas/LiveOutput"}}}
  /tools/tool_compute_sandbox/run:
    post:
      operationId: runPython
      summary: Run a few seconds of Python
      complete:
        job: /tools/tool_compute_sandbox/run
        reply: {description: "The code's result, or its error.", schema: PythonReply}
  /v1/sandbox/execute:
    post:
      operationId: sandboxRun
      summary: Run Node, Python or a command in gVisor
      complete:
        job: /v1/sandbox/execute
        reply: {description: "The output, and evidence of where it ran.", schema: SandboxRunReply}
  /browser:
    post:
      operationId: browser
      summary: Open a page in Chromium, and run a script on it
      complete:
        job: /browser
        reply: {description: "What the page showed, whatever became of the script.", schema: BrowserReply}
  /images:
    get:
      operationId: listImages
      summary: List the sandbox images and their packages
      complete:
        reply: {description: "The images, by name.", schema: Images}

schemas:
  Artifacts:
    type: array
    items:
      type: object
      required: [path, filename, mimeType, bytes, sha256, contentBase64]
      properties:
        path: {type: string}
        filename: {type: string}
        mimeType: {type: string}
        bytes: {type: integer}
        sha256: {type: string, pattern: "^[0-9a-f]{64}$"}
        contentBase64: {type: string, contentEncoding: base64}
  MissingArtifacts:
    description: Why each file that was asked for is not there, by its path.
    type: object
    additionalProperties: {type: string}

  ExecReply:
    allOf: [{$ref: "#/components/schemas/Envelope"}]
    type: object
    required: [success, exitCode, stdout, stderr, truncated, limitExceeded, durationMs]
    properties:
      warnings: {$ref: "#/components/schemas/Warnings"}
      success: {type: boolean, description: The exit code is 0.}
      exitCode: {type: integer, description: A timeout is 124.}
      stdout: {type: string}
      stderr: {type: string}
      truncated: {type: boolean, description: "A stream passed its cap, and the rest was dropped."}
      limitExceeded: {$ref: "#/components/schemas/LimitExceeded"}
      durationMs: {type: integer}
      artifacts: {$ref: "#/components/schemas/Artifacts"}
      missingArtifacts: {$ref: "#/components/schemas/MissingArtifacts"}
    examples:
      - success: true
        exitCode: 0
        stdout: "42\n"
        stderr: ""
        truncated: false
        limitExceeded: null
        durationMs: 21

  PythonReply:
    allOf: [{$ref: "#/components/schemas/Envelope"}]
    type: object
    required: [success, result, stdout, truncated, limitExceeded, execution_time_ms, error_type, error]
    properties:
      success: {type: boolean}
      warnings: {$ref: "#/components/schemas/Warnings"}
      result: {description: "What the code assigned to `result`, as JSON."}
      stdout: {type: string, description: "The first 50,000 bytes."}
      truncated: {type: boolean}
      limitExceeded: {$ref: "#/components/schemas/LimitExceeded"}
      execution_time_ms: {type: integer}
      error_type:
        description: The first two are found before the code starts, and are not charged.
        type: [string, "null"]
        enum: [syntax_error, security_error, runtime_error, timeout_error, null]
      error: {type: [string, "null"], description: The message and the line.}
    examples:
      - {success: true, result: 3, stdout: "", truncated: false, limitExceeded: null,
         execution_time_ms: 12, error_type: null, error: null}

  SandboxRunReply:
    allOf: [{$ref: "#/components/schemas/Envelope"}]
    type: object
    required: [operationId, productId, requestHash, result, execution, state, receipt]
    properties:
      operationId: {type: string}
      productId: {type: string, const: sandbox.run}
      requestHash: &sha256 {type: string, pattern: "^sha256:[0-9a-f]{64}$"}
      result:
        type: object
        required: [output]
        properties:
          output:
            type: object
            required: [exitCode, stdoutBase64, stderrBase64, truncated, limitExceeded, artifacts]
            properties:
              kind: {type: string, const: execution}
              sessionId: {type: string}
              executionId: {type: string}
              sessionState: &cleanup {type: string, enum: [destroyed, cleanup_failed]}
              exitCode: {type: integer, examples: [0]}
              stdoutBase64: {type: string, contentEncoding: base64, examples: [NDIK]}
              stderrBase64: {type: string, contentEncoding: base64}
              truncated: {type: boolean}
              limitExceeded: {$ref: "#/components/schemas/LimitExceeded"}
              cpuMillis: {type: integer}
              durationMs: {type: integer}
              artifacts: {$ref: "#/components/schemas/Artifacts"}
              missingArtifacts: {$ref: "#/components/schemas/MissingArtifacts"}
      execution:
        description: The evidence of where it ran.
        type: object
        required: [executionId, classId, requestedLimits, runtime, cleanup]
        properties:
          executionId: {type: string}
          classId: {type: string, enum: [sandbox.short, sandbox.standard]}
          requestedLimits: {type: object, additionalProperties: {type: integer}}
          runtime:
            type: object
            properties:
              isolation: {type: string, const: gvisor}
              imageDigest: *sha256
              network: {type: boolean, const: false}
          cleanup: {type: object, properties: {state: *cleanup}}
      state: {type: string, const: RECEIPTED}
      receipt:
        description: Unsigned, and with `state` a part of the envelope. The proof is `proofHash`.
        type: object
        required: [receiptId, customerCharge, settlement]
        properties:
          receiptId: {type: string}
          operationId: {type: string}
          productId: {type: string}
          requestHash: *sha256
          resultHash: *sha256
          receiptHash: *sha256
          customerCharge:
            type: object
            properties:
              asset: {type: string}
              amountAtomic: {type: string, pattern: "^[0-9]+$", examples: ["10000"]}
              decimals: {type: integer}
          settlement:
            type: object
            properties:
              status: {type: string, enum: [settled, not_required]}
              reference: {type: string}
              referenceHash: *sha256

  BrowserReply:
    allOf: [{$ref: "#/components/schemas/Envelope"}]
    type: object
    required: [success, url, title, httpStatus, text, html, screenshot, pdf, result, console, stderr,
               error, truncated, limitExceeded, durationMs]
    properties:
      success: {type: boolean, description: "There is no error. The page itself may be a 404."}
      url: {type: [string, "null"], description: Where the page ended up.}
      title: {type: [string, "null"]}
      httpStatus: {type: [integer, "null"], description: Of the last document that was fetched.}
      text: {type: [string, "null"], description: An output that was not asked for is null.}
      html: {type: [string, "null"]}
      screenshot: {type: [string, "null"], contentEncoding: base64, contentMediaType: image/png}
      pdf: {type: [string, "null"], contentEncoding: base64, contentMediaType: application/pdf}
      result: {description: "What the script returned, as JSON."}
      console:
        description: What the page and the script logged, and the page's uncaught errors.
        type: array
        items:
          type: object
          required: [type, text]
          properties: {type: {type: string}, text: {type: string}}
      stderr: {type: string, description: It names the hosts that were refused.}
      error: {type: [string, "null"], description: A script that does not compile is not charged.}
      warnings: {$ref: "#/components/schemas/Warnings"}
      truncated: {type: boolean, description: "The text, the HTML or the console was cut."}
      limitExceeded: {$ref: "#/components/schemas/LimitExceeded"}
      durationMs: {type: integer}
    examples:
      - {success: true, url: "about:blank", title: "", httpStatus: null, text: Hello, html: null,
         screenshot: iVBORw0KGgo=, pdf: null, result: Hello, console: [], stderr: "", error: null,
         truncated: false, limitExceeded: null, durationMs: 210}

  Images:
    type: object
    required: [images]
    properties:
      images:
        type: array
        items:
          type: object
          required: [name, state, progress, parts, digest, packages]
          properties:
            name: {type: string}
            state: {enum: [ready, building, absent, failed], description: An absent image is built for its first job.}
            progress: {type: [string, "null"], description: The step that its build is at.}
            parts:
              type: array
              items: {type: string}
              description: What a ready image has of the things that some operations need, such as `node`.
            digest: {type: [string, "null"], description: Null until the image is built.}
            packages: {type: object, additionalProperties: {type: string}}
    examples: [{images: [{name: data, state: absent, progress: null, parts: [], digest: null, packages: {python: 3.12.11}}]}]
