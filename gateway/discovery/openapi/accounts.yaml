paths:
  /credits:
    post:
      operationId: buyCredit
      summary: Buy credit, or top up the key that is sent
      complete:
        job: /credits
        reply: {description: The credit is there to spend., schema: CreditReply}
  /allowances:
    get:
      operationId: getAllowanceTerms
      summary: Get the terms for pre-approving a daily limit
      complete:
        selling: true
        errors: [404]
        reply: {description: What to delegate and what to sign., schema: AllowanceTerms}
    post:
      operationId: openAllowance
      summary: Exchange a signed delegation for an API key
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/AllowanceRequest"}}}
      complete:
        selling: true
        errors: [400, 403, 404, 409, 413]
        reply: {description: "The account, and a key for it.", schema: Account}
  /account:
    get:
      operationId: getAccount
      summary: Get the credit or allowance that a key draws on
      complete:
        selling: true
        key: always
        errors: [404]
        reply: {description: The account., schema: Account}
  /sign-in:
    post:
      operationId: signIn
      summary: Prove a wallet with sign-in-with-x, and replace its lost keys and session tokens
      parameters:
        - name: SIGN-IN-WITH-X
          in: header
          description: The signed challenge, which works once.
          schema: {type: string}
      responses:
        "402":
          description: "`sign_in_required`: sign the challenge. Nothing is to be paid."
          headers:
            PAYMENT-REQUIRED:
              description: Its extension `sign-in-with-x` is the challenge.
              schema: {type: string}
          content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
      complete:
        selling: true
        key: never
        errors: [401, 403, 413]
        reply: {description: All that the wallet has. Its earlier secrets no longer work., schema: Wallet}
  /approvals/{id}:
    get:
      operationId: getApproval
      summary: Poll a request that waits for an operator
      parameters:
        - name: id
          in: path
          required: true
          description: The `approvalId` of a 403 `approval_required`.
          schema: {type: string}
      complete:
        errors: [404]
        reply: {description: "Once it is approved, send the same request again.", schema: Approval}

schemas:
  CreditReply:
    allOf: [{$ref: "#/components/schemas/Envelope"}]
    type: object
    required: [credited, balance]
    properties:
      warnings: {$ref: "#/components/schemas/Warnings"}
      credited: {$ref: "#/components/schemas/Dollars"}
      balance: {$ref: "#/components/schemas/Dollars"}
      apiKey: {type: string, description: "Shown only here. A top-up has none, nor has a replay after a sign-in."}
    examples: [{credited: "5.00", balance: "5.00"}]
  Account:
    type: object
    required: [accountId, balance, spent, owed, refillsAt]
    properties:
      accountId: {type: string}
      balance: {$ref: "#/components/schemas/Dollars"}
      spent: {$ref: "#/components/schemas/Dollars"}
      owed: {$ref: "#/components/schemas/Dollars"}
      refillsAt: {type: [string, "null"], format: date-time, description: Null for credit.}
      dailyLimit: {$ref: "#/components/schemas/Dollars"}
      active: {type: boolean, description: The allowance can still be drawn on.}
      apiKey: {type: string, description: "Only when the allowance is opened, or its wallet signs in."}
    examples:
      - {accountId: 7c0e1c52-3b1f-4a8e-9d57-2f4b6a90c3de, balance: "4.99", spent: "0.01",
         owed: "0.00", refillsAt: null}
  Wallet:
    type: object
    required: [wallet, accounts, sessions, snapshots]
    properties:
      wallet: {$ref: "#/components/schemas/Address"}
      accounts:
        description: "Up to 100, with the most credit first."
        type: array
        items: {$ref: "#/components/schemas/Account"}
      sessions:
        description: Those that are active or paused.
        type: array
        items:
          allOf: [{$ref: "#/components/schemas/Session"}]
          type: object
          required: [sessionToken]
          properties: {sessionToken: {type: string}}
      snapshots:
        type: array
        items:
          allOf: [{$ref: "#/components/schemas/Snapshot"}]
          type: object
          required: [sessionToken]
          properties: {sessionToken: {type: string, description: Of the session that it was taken from.}}
  AllowanceTerms:
    type: object
    required: [chainId, delegate, token, payTo, periodDuration, delegationManager, enforcers, proof]
    properties:
      chainId: {type: integer}
      delegate: {$ref: "#/components/schemas/Address"}
      token: {$ref: "#/components/schemas/Address"}
      payTo: {$ref: "#/components/schemas/Address"}
      periodDuration: {type: integer, description: In seconds.}
      maxDebt: {$ref: "#/components/schemas/Dollars"}
      delegationManager: {$ref: "#/components/schemas/Address"}
      enforcers: {type: object, additionalProperties: {$ref: "#/components/schemas/Address"}}
      caveats:
        description: Add these to the delegation. They fix the payee, and end it in 30 days.
        type: array
        items:
          type: object
          required: [enforcer, terms, args]
          properties:
            enforcer: {$ref: "#/components/schemas/Address"}
            terms: {type: string}
            args: {type: string}
      proof:
        description: EIP-712 data to sign, once its message has `permissionContext` and `expires`.
        type: object
  AllowanceRequest:
    type: object
    required: [permissionContext, delegator, proof]
    properties:
      permissionContext: {type: string, description: "The signed delegation, in hex."}
      delegator: {$ref: "#/components/schemas/Address"}
      proof:
        type: object
        required: [signature, expires]
        properties:
          signature: {type: string, description: On the message that GET /allowances describes.}
          expires: {type: [integer, string], description: "Unix seconds, within the next hour."}
  Approval:
    type: object
    required: [approvalId, state, expiresAt, note]
    properties:
      approvalId: {type: string}
      state: {type: string, enum: [pending, approved, denied, used, expired]}
      expiresAt: {type: string, format: date-time}
      note: {type: [string, "null"], description: The operator's words.}
