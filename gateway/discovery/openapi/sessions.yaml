paths:
  /sessions:
    post:
      operationId: startSession
      summary: Start a session
      complete:
        job: /sessions
        reply: {description: "The session, and its token.", schema: SessionLease}
    get:
      operationId: listSessions
      summary: List a key's active sessions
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
      summary: Stop a session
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
  /sessions/{id}/exec:
    post:
      operationId: execInSession
      summary: Run a bash command in a session
      complete:
        session: true
        job: /sessions/{id}/exec
        reply:
          description: >-
            The command ran, or has started in the background. With `Accept: text/event-stream` the
            events are `start` `{jobId}`, then `stdout` and `stderr` `{text}`, and last `result`,
            which is the JSON reply, or `error`.
          schema: SessionExecReply
          content: {text/event-stream: {schema: {type: string}}}
  /sessions/{id}/commands/{commandId}:
    get:
      operationId: pollCommand
      summary: Get a background command's output and state
      parameters: &command
        - {name: commandId, in: path, required: true, schema: {type: string}}
        - name: stdoutOffset
          in: query
          description: "From the last reply, to get only what is new."
          schema: &count {type: integer, minimum: 0}
        - {name: stderrOffset, in: query, schema: *count}
        - {name: waitMs, in: query, description: How long to wait for its end., schema: *count}
      complete:
        session: true
        reply: {description: The command so far., schema: Command}
    delete:
      operationId: killCommand
      summary: Kill a background command
      parameters: *command
      complete:
        session: true
        reply: {description: The command so far., schema: Command}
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
          description: From /workspace. It may hold slashes.
          schema: {type: string}
          example: data/rows.csv
        - {name: offset, in: query, schema: *count}
        - {name: length, in: query, description: At most 32 MiB., schema: *count}
      complete:
        session: true
        errors: [413]
        reply:
          description: "A file's bytes, or a folder's entries."
          schema: Folder
          content: {application/octet-stream: {}}
    put:
      operationId: writeFile
      summary: Write a file of up to 32 MiB
      parameters:
        - *path
        - {name: append, in: query, schema: {type: boolean, default: false}}
      requestBody: {required: true, content: {application/octet-stream: {}}}
      complete:
        session: true
        errors: [413]
        reply: {description: It is written., schema: WrittenFile}

schemas:
  SessionLease:
    allOf: [{$ref: "#/components/schemas/Envelope"}]
    type: object
    required: [sessionId, image, expiresAt]
    properties:
      sessionId: {type: string}
      sessionToken: {type: string, description: Only from a start. It belongs to the envelope.}
      image: {type: string}
      expiresAt: &time {type: string, format: date-time}
  Session:
    type: object
    required: [sessionId, state, image, label, createdAt, expiresAt]
    properties:
      sessionId: {type: string}
      state: {type: string, enum: [starting, active, expired, stopped, killed, lost]}
      image: {type: string}
      label: {type: string, description: The start's `wallet_address`.}
      createdAt: *time
      expiresAt: *time
  Sessions:
    type: object
    required: [sessions]
    properties:
      sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}

  SessionExecReply:
    oneOf:
      - title: Ended
        allOf: [{$ref: "#/components/schemas/ExecReply"}]
        type: object
        required: [sessionId]
        properties:
          sessionId: {type: string}
          sessionLost: &lost {type: boolean, description: The sandbox died under this command.}
      - title: In the background
        allOf: [{$ref: "#/components/schemas/Envelope"}]
        type: object
        required: [sessionId, commandId, running]
        properties:
          sessionId: {type: string}
          sessionLost: *lost
          commandId: {type: string}
          running: {type: boolean, const: true}
  Command:
    description: The last four members come once it has ended.
    type: object
    required: [commandId, running, stdout, stderr, truncated, stdoutOffset, stderrOffset]
    properties:
      commandId: {type: string}
      running: {type: boolean}
      stdout: {type: string}
      stderr: {type: string}
      truncated: {type: boolean}
      stdoutOffset: {type: integer}
      stderrOffset: {type: integer}
      success: {type: boolean}
      exitCode: {type: integer}
      limitExceeded: {$ref: "#/components/schemas/LimitExceeded"}
      durationMs: {type: integer}

  Folder:
    type: object
    required: [path, entries, truncated]
    properties:
      path: {type: string}
      entries:
        type: array
        items:
          type: object
          required: [name, type, bytes]
          properties:
            name: {type: string}
            type: {type: string, enum: [file, folder, link, other]}
            bytes: {type: integer}
      truncated: {type: boolean}
    examples: [{path: data, entries: [{name: rows.csv, type: file, bytes: 12}], truncated: false}]
  WrittenFile:
    type: object
    required: [path, bytes]
    properties: {path: {type: string}, bytes: {type: integer, description: Its size now.}}
    examples: [{path: data/rows.csv, bytes: 12}]
