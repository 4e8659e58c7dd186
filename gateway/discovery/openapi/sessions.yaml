paths:
  /sessions:
    post:
      operationId: startSession
      summary: Start a session, empty or from a snapshot
      complete:
        job: /sessions
        errors: [404, 501]
        reply: {description: "The session, and its token.", schema: SessionLease}
    get:
      operationId: listSessions
      summary: List a key's active and paused sessions
      complete:
        key: always
        reply: {description: Those that this key started., schema: Sessions}
  /sessions/{id}:
    get:
      operationId: getSession
      summary: Get a session's state
      complete:
        session: true
        reply: {description: The session., schema: Session}
    delete:
      operationId: stopSession
      summary: Stop a session, and delete its files
      complete:
        session: true
        reply: {description: It has ended. Time that was left is not refunded., schema: Session}
  /sessions/{id}/extend:
    post:
      operationId: extendSession
      summary: Add time to a session
      complete:
        session: true
        job: /sessions/{id}/extend
        reply: {description: Its new end., schema: SessionLease}
  /sessions/{id}/pause:
    post:
      operationId: pauseSession
      summary: Save a session's files, and stop its clock
      complete:
        session: true
        errors: [413]
        reply: {description: It is paused., schema: Session}
  /sessions/{id}/resume:
    post:
      operationId: resumeSession
      summary: Resume a session that is paused or was rolled back
      description: It takes a minute of the session's time, unless the server paused it.
      complete:
        session: true
        errors: [413]
        reply: {description: It is active., schema: Session}
  /sessions/{id}/exec:
    post:
      operationId: execInSession
      summary: Run a bash command in a session
      complete:
        session: true
        job: /sessions/{id}/exec
        reply:
          description: The command ran, or has started in the background.
          schema: SessionExecReply
          content: &live {text/event-stream: {schema: {$ref: "#/components/schemas/LiveOutput"}}}
  /sessions/{id}/code:
    post:
      operationId: runCell
      summary: Run a cell in an interpreter that keeps its variables
      complete:
        session: true
        job: /sessions/{id}/code
        reply: {description: "The cell ran, whatever became of it.", schema: CellReply, content: *live}

  /sessions/{id}/commands:
    get:
      operationId: listCommands
      summary: List a session's background commands
      complete:
        session: true
        reply: {description: "Those that run, and the latest that have ended.", schema: Commands}
  /sessions/{id}/commands/{commandId}:
    get:
      operationId: pollCommand
      summary: Get or follow a command's output and state
      parameters: &poll
        - &command {name: commandId, in: path, required: true, schema: {type: string}}
        - name: stdoutOffset
          in: query
          description: "From the last reply, to get only what is new."
          schema: &count {type: integer, minimum: 0}
        - {name: stderrOffset, in: query, schema: *count}
        - {name: waitMs, in: query, description: How long to wait for its end., schema: *count}
      complete:
        session: true
        reply:
          description: >-
            The command so far. With `Accept: text/event-stream` the events are `stdout` and
            `stderr` `{text, offset, truncated}`, and last `result`, which is the JSON reply with no
            output, or `error`.
          schema: Command
          content: {text/event-stream: {schema: {type: string}}}
    delete:
      operationId: killCommand
      summary: Kill a background command
      parameters: *poll
      complete:
        session: true
        reply: {description: The command so far., schema: Command}
  /sessions/{id}/commands/{commandId}/input:
    post:
      operationId: sendInput
      summary: Type into an interactive command
      parameters: [*command]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                text: {type: string, description: Up to 1 MiB.}
                base64: {type: string, contentEncoding: base64, description: In place of `text`.}
                close: {type: boolean, description: "End the input, which on a terminal is Ctrl-D."}
            example: {text: "print(6 * 7)\n"}
      complete: &steering
        session: true
        errors: [413]
        reply: {description: It is sent., schema: CommandId}
  /sessions/{id}/commands/{commandId}/signal:
    post:
      operationId: sendSignal
      summary: Send a signal to a command's process group
      parameters: [*command]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [signal]
              properties:
                signal:
                  type: string
                  enum: [SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGUSR1, SIGUSR2, SIGTERM, SIGCONT,
                         SIGSTOP, SIGWINCH]
            example: {signal: SIGINT}
      complete: *steering
  /sessions/{id}/commands/{commandId}/resize:
    post:
      operationId: resizeTerminal
      summary: Change the size of a command's terminal
      parameters: [*command]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [cols, rows]
              properties: {cols: &cells {type: integer, minimum: 1}, rows: *cells}
            example: {cols: 120, rows: 40}
      complete: *steering

  /sessions/{id}/files:
    get:
      operationId: listWorkspace
      summary: List a session's workspace
      complete:
        session: true
        reply: {description: Its entries., schema: Folder}
  /sessions/{id}/files/{path}:
    get:
      operationId: readFile
      summary: Read a file, or list a folder
      parameters:
        - &path
          name: path
          in: path
          required: true
          description: From /workspace, unless it starts with ~, /home/user or /tmp. It may hold slashes.
          schema: {type: string}
          example: data/rows.csv
        - {name: offset, in: query, schema: *count}
        - {name: length, in: query, schema: *count}
      complete:
        session: true
        reply:
          description: "A file's bytes, or a folder's entries."
          schema: Folder
          content: {application/octet-stream: {}}
          headers:
            Tollbox-Warnings:
              description: What `warnings` is in a JSON reply.
              schema: {type: string, contentMediaType: application/json}
            Tollbox-Resumed:
              description: What `resumed` is in a JSON reply.
              schema: {type: string, contentMediaType: application/json}
    put:
      operationId: writeFile
      summary: Write a file, which may be as large as the session's disk
      parameters:
        - *path
        - {name: append, in: query, schema: {type: boolean, default: false}}
        - {name: mode, in: query, schema: &mode {type: string, pattern: "^[0-7]+$"}, example: "755"}
      requestBody:
        required: true
        content:
          application/octet-stream: {}
          multipart/form-data:
            schema:
              type: object
              required: [file]
              properties: {file: {type: string, contentMediaType: application/octet-stream}}
      complete:
        session: true
        errors: [413]
        reply: {description: It is written., schema: WrittenFile}
    delete:
      operationId: removeFile
      summary: Remove a file, a link, or a folder with all that it holds
      parameters: [*path]
      complete:
        session: true
        reply: {description: It is gone., schema: RemovedFile}

  /sessions/{id}/ports:
    post:
      operationId: openPort
      summary: Give a server in a session a URL
      complete:
        session: true
        job: /sessions/{id}/ports
        errors: [501]
        reply: {description: HTTP and WebSocket requests to `url` now reach it., schema: OpenPort}
  /sessions/{id}/ports/{port}:
    delete:
      operationId: closePort
      summary: Close a port to new requests
      parameters:
        - {name: port, in: path, required: true, schema: &port {type: integer, minimum: 1, maximum: 65535}}
      complete:
        session: true
        reply: {description: It is closed., schema: ClosedPort}

  /sessions/{id}/snapshots:
    post:
      operationId: takeSnapshot
      summary: Copy a session's files, to start other sessions from
      complete:
        session: true
        job: /sessions/{id}/snapshots
        reply: {description: The snapshot. The receipt commits to its digest., schema: SnapshotReply}
  /snapshots:
    get:
      operationId: listSnapshots
      summary: List your snapshots
      complete:
        session: true
        reply: {description: "The newest 1,000.", schema: Snapshots}
  /snapshots/{id}:
    get:
      operationId: getSnapshot
      summary: Get a snapshot's digest, size and expiry
      complete:
        session: true
        reply: {description: The snapshot., schema: Snapshot}
    delete:
      operationId: deleteSnapshot
      summary: Delete a snapshot
      complete:
        session: true
        reply: {description: Sessions that started from it keep their files., schema: Snapshot}
  /snapshots/{id}/archive:
    get:
      operationId: getSnapshotArchive
      summary: Download a snapshot as a tar
      complete:
        session: true
        reply:
          description: It has `workspace/` and `home/user/` at its top.
          content: {application/x-tar: {}}

schemas:
  SavedAt:
    description: When the files were last saved. Null if they are as they started.
    type: [string, "null"]
    format: date-time
  Resumed:
    description: The server had paused the session, as for a restart, and has resumed it.
    type: object
    required: [savedAt, processesKept]
    properties:
      savedAt: &saved {$ref: "#/components/schemas/SavedAt"}
      processesKept: &kept {type: boolean, description: "If false, only the files came back."}

  SessionLease:
    allOf: &job [{$ref: "#/components/schemas/Envelope"}]
    type: object
    required: [sessionId, image, size, expiresAt]
    properties:
      sessionId: {type: string}
      sessionToken: {type: string, description: Only from a start. It belongs to the envelope.}
      image: {type: string}
      size: &size {type: string, enum: [small, medium, large]}
      expiresAt: &time {type: string, format: date-time}
      snapshot:
        description: What it started from.
        type: object
        required: [snapshotId, digest]
        properties:
          snapshotId: {type: string}
          digest: &digest {type: string, pattern: "^sha256:[0-9a-f]{64}$", description: Of the tar.}
      resumed: &resumed {$ref: "#/components/schemas/Resumed"}
      warnings: &warnings {$ref: "#/components/schemas/Warnings"}
  Session:
    type: object
    required: [sessionId, state, image, size, label, metadata, onExpiry, createdAt, expiresAt,
               secondsLeft, savedAt]
    properties:
      sessionId: {type: string}
      state: {type: string, enum: [starting, active, paused, expired, stopped, killed, lost]}
      image: {type: string}
      size: *size
      label: {type: string, description: The start's `wallet_address`.}
      metadata: {type: object, additionalProperties: {type: string}}
      onExpiry: {type: string, enum: [stop, pause]}
      createdAt: *time
      expiresAt:
        type: string
        format: date-time
        description: When its time runs out, or if it is paused, until when it is kept.
      secondsLeft: *count
      savedAt: *saved
      pausedBy: {type: string, enum: [owner, server, crash]}
      processesKept: *kept
      resumed: *resumed
      warnings: *warnings
  Sessions:
    type: object
    required: [sessions]
    properties:
      warnings: *warnings
      sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}

  SessionExecReply:
    oneOf:
      - title: Ended
        allOf: [{$ref: "#/components/schemas/ExecReply"}]
        type: object
        required: [sessionId]
        properties:
          sessionId: {type: string}
          sessionLost: &lost
            type: boolean
            description: The sandbox died under this job, so the session goes back to its last save.
          resumed: *resumed
      - title: In the background
        allOf: *job
        type: object
        required: [sessionId, commandId, running]
        properties:
          sessionId: {type: string}
          sessionLost: *lost
          warnings: *warnings
          resumed: *resumed
          commandId: {type: string}
          running: {type: boolean, const: true}
  CellReply:
    allOf: *job
    type: object
    required: [sessionId, success, stdout, stderr, truncated, results, error, executionCount,
               limitExceeded, durationMs]
    properties:
      sessionId: {type: string}
      sessionLost: *lost
      resumed: *resumed
      warnings: *warnings
      success: {type: boolean}
      stdout: {type: string}
      stderr: {type: string}
      truncated: {type: boolean}
      results:
        description: What the cell displayed, and its last expression, each in the forms that it has.
        type: array
        items:
          type: object
          properties:
            text: {type: string}
            html: {type: string}
            markdown: {type: string}
            png: {type: string, contentEncoding: base64}
            jpeg: {type: string, contentEncoding: base64}
            svg: {type: string}
            pdf: {type: string, contentEncoding: base64}
            latex: {type: string}
            javascript: {type: string}
            json: {description: Any value.}
            data: {type: object, additionalProperties: true, description: "With `describe`: a table's columns."}
            chart: {type: object, additionalProperties: true, description: "With `describe`: a figure's type, axes and points."}
      mainResult: {type: [integer, "null"], description: Which of the results is the last expression's.}
      error:
        type: [object, "null"]
        required: [name, value, traceback]
        properties: {name: {type: string}, value: {type: string}, traceback: {type: string}}
      executionCount: {type: [integer, "null"], description: Null if the interpreter has died.}
      limitExceeded: {$ref: "#/components/schemas/LimitExceeded"}
      durationMs: {type: integer}

  Command:
    description: "`success` and the members after it come once it has ended."
    type: object
    required: [commandId, running, stdout, stderr, truncated, stdoutOffset, stderrOffset]
    properties:
      commandId: {type: string}
      resumed: *resumed
      warnings: *warnings
      running: {type: boolean}
      stdout: {type: string}
      stderr: {type: string}
      truncated: {type: boolean}
      stdoutOffset: {type: integer}
      stderrOffset: {type: integer}
      success: {type: boolean}
      exitCode: {type: integer, description: Signal N gives 128 + N.}
      limitExceeded: {$ref: "#/components/schemas/LimitExceeded"}
      durationMs: {type: integer}
      inputSalt: {$ref: "#/components/schemas/Hash", description: Only for an interactive command.}
      inputDigest:
        $ref: "#/components/schemas/Hash"
        description: "SHA-256 of the salt's bytes and all its input, as in the log's `input` entry."
  Commands:
    type: object
    required: [commands]
    properties:
      resumed: *resumed
      warnings: *warnings
      commands:
        type: array
        items:
          type: object
          required: [commandId, command, running, interactive]
          properties:
            commandId: {type: string}
            command: {type: string}
            running: {type: boolean}
            interactive: {type: boolean}
            exitCode: {type: integer}
  CommandId:
    type: object
    required: [commandId]
    properties: {commandId: {type: string}, resumed: *resumed, warnings: *warnings}

  Folder:
    type: object
    required: [path, entries, truncated]
    properties:
      path: {type: string}
      resumed: *resumed
      warnings: *warnings
      entries:
        type: array
        items:
          type: object
          required: [name, type, bytes, mode]
          properties:
            name: {type: string}
            type: {type: string, enum: [file, folder, link, other]}
            bytes: {type: integer}
            mode: *mode
      truncated: {type: boolean}
    examples:
      - {path: data, entries: [{name: rows.csv, type: file, bytes: 12, mode: "644"}], truncated: false}
  WrittenFile:
    type: object
    required: [path, bytes]
    properties:
      path: {type: string}
      bytes: {type: integer, description: Its size now.}
      resumed: *resumed
      warnings: *warnings
    examples: [{path: data/rows.csv, bytes: 12}]
  RemovedFile:
    type: object
    required: [path]
    properties: {path: {type: string}, resumed: *resumed, warnings: *warnings}

  OpenPort:
    allOf: *job
    type: object
    required: [sessionId, port, public, url]
    properties:
      sessionId: {type: string}
      resumed: *resumed
      warnings: *warnings
      port: *port
      public: {type: boolean}
      url: {type: string, format: uri, description: "Unless the port is public, it holds a secret."}
  ClosedPort:
    type: object
    required: [port]
    properties: {port: *port, resumed: *resumed, warnings: *warnings}

  SnapshotReply:
    allOf: *job
    type: object
    required: [sessionId, snapshotId, digest, bytes, expiresAt]
    properties:
      sessionId: {type: string}
      resumed: *resumed
      warnings: *warnings
      snapshotId: {type: string}
      digest: *digest
      bytes: *count
      expiresAt: *time
  Snapshot:
    type: object
    required: [snapshotId, sessionId, image, digest, bytes, createdAt, expiresAt]
    properties:
      warnings: *warnings
      snapshotId: {type: string}
      name: {type: string}
      sessionId: {type: string}
      image: {type: string}
      digest: *digest
      bytes: *count
      createdAt: *time
      expiresAt: *time
  Snapshots:
    type: object
    required: [snapshots]
    properties:
      warnings: *warnings
      snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
