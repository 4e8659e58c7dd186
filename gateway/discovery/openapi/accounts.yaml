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
      credited: {$ref: "#/components/schemas/Dollars"}
      balance: {$ref: "#/components/schemas/Dollars"}
      apiKey: {type: string, description: Shown only here. A top-up has none.}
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
      apiKey: {type: string, description: Only when the allowance is opened.}
    examples:
      - {accountId: 7c0e1c52-3b1f-4a8e-9d57-2f4b6a90c3de, balance: "4.99", spent: "0.01",
         owed: "0.00", refillsAt: null}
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
