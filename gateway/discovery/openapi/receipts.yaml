paths:
  /proofs/{proofHash}:
    get:
      operationId: getProof
      summary: Get a receipt and its proof
      parameters:
        - {name: proofHash, in: path, required: true, schema: {$ref: "#/components/schemas/Hash"}}
      complete:
        errors: [400, 404]
        reply: {description: The entry and its proof., schema: Proof}
  /log/checkpoint:
    get:
      operationId: getCheckpoint
      summary: Get the log's latest signed checkpoint
      complete:
        reply:
          description: A C2SP tlog-checkpoint.
          content: {text/plain: {schema: {type: string, pattern: '^.+\n[0-9]+\n.{44}\n\n'}}}
  /log/tile/{tile}:
    get:
      operationId: getTile
      summary: Get a tile of hashes or a bundle of entries
      parameters:
        - name: tile
          in: path
          required: true
          description: A C2SP tlog-tiles path. Send its slashes as they are.
          schema: {type: string}
          example: 0/000.p/1
      complete:
        errors: [404]
        reply: {description: It never changes., content: {application/octet-stream: {}}}
  /log/consistency:
    get:
      operationId: getConsistency
      summary: Prove that the log at one size starts with the log at another
      parameters:
        - {name: from, in: query, required: true, schema: {type: integer, minimum: 1}, example: 3}
        - {name: to, in: query, required: true, schema: {type: integer, minimum: 1}, example: 7}
      complete:
        errors: [400, 404]
        reply: {description: An RFC 6962 consistency proof., schema: Consistency}
  /log/handovers:
    get:
      operationId: listHandovers
      summary: List the changes of the log's key
      complete:
        reply: {description: Oldest first., schema: Handovers}

schemas:
  Proof:
    type: object
    required: [receipt, tlogProof]
    properties:
      receipt: {type: string, description: The entry's exact text., contentMediaType: application/json}
      tlogProof: {type: string, description: "A C2SP tlog-proof, which ends with a signed checkpoint."}
  Consistency:
    type: object
    required: [from, to, hashes]
    properties:
      from: {type: integer}
      to: {type: integer}
      hashes: {type: array, items: {type: string, contentEncoding: base64}}
  Handovers:
    type: object
    required: [handovers]
    properties:
      handovers: {type: array, items: {$ref: "#/components/schemas/Proof"}}
