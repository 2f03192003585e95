openapi: 3.1.0
info:
  title: git-escrow approval API
  version: "1"
  description: |
    What `git escrow status`, `show`, `approve`, `discard` and `review` call with `--server`.
    Within version 1, fields are added and never renamed or removed.
    In a name that is not UTF-8, each invalid byte is written as U+FFFD and two hex digits.
servers:
  - url: /api/v1
security:
  - signature: []
paths:
  /approver:
    get:
      operationId: getApprover
      summary: Who the key belongs to, and what a pass needs from the server
      responses:
        "200":
          description: The approver.
          content: {application/json: {schema: {$ref: "#/components/schemas/Approver"}}}
        default: {$ref: "#/components/responses/Problem"}
  /actions:
    get:
      operationId: listActions
      summary: The actions that have not ended, oldest first, 500 at a time
      parameters:
        - {name: all, in: query, description: Add those that have ended., schema: {type: boolean, default: false}}
        - {name: offset, in: query, description: How many to pass over., schema: {type: integer, minimum: 0, default: 0}}
      responses: &actions
        "200": {$ref: "#/components/responses/Actions"}
        default: {$ref: "#/components/responses/Problem"}
  /subjects/{id}:
    parameters: &id [{$ref: "#/components/parameters/ID"}]
    get:
      operationId: findSubject
      summary: One action, or a task's actions in the order of release
      responses: *actions
  /actions/{id}/unit:
    parameters: *id
    get:
      operationId: getUnit
      summary: The action, with those that stand or fall with it
      responses: *actions
  /actions/{id}/text:
    parameters: *id
    get:
      operationId: getText
      summary: What `show` prints, with secrets masked
      parameters:
        - name: shown
          in: query
          description: The digest of the action and its findings as the client has them. If they differ now, the answer is `changed`.
          schema: {type: string}
      responses:
        "200":
          description: One JSON value a line. The text is whole only if the last has `end` and no `error`.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Line"}}}
        default: {$ref: "#/components/responses/Problem"}
  /actions/{id}/patch:
    parameters: *id
    get:
      operationId: getPatch
      summary: The change, for `git apply`
      responses:
        "200":
          description: The patch.
          content: {application/json: {schema: {$ref: "#/components/schemas/Patch"}}}
        default: {$ref: "#/components/responses/Problem"}
  /actions/{id}/examine:
    parameters: *id
    post:
      operationId: examine
      summary: Read the target, judge the unit again, and return it
      responses: *actions
  /actions/{id}/approve:
    parameters: *id
    post:
      operationId: approve
      summary: Submit a pass for each action of the unit, and release it if they are enough
      description: Read each action's `state`. Only `released` means that it landed.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}
      responses: *actions
  /actions/{id}/discard:
    parameters: *id
    post:
      operationId: discard
      summary: Drop the action, with the rest of its atomic push
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Dismissal"}}}
      responses: *actions
  /actions/{id}/note:
    parameters: *id
    post:
      operationId: note
      summary: Keep `reason` as a note for the action's proposer, and decide nothing
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Dismissal"}}}
      responses: *actions
  /reviews:
    post:
      operationId: review
      summary: Judge commits or a tag that have landed and, with a pass, put the approver's review on record
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Review"}}}
      responses:
        "200":
          description: The findings, and how the review stands.
          content: {application/json: {schema: {$ref: "#/components/schemas/ReviewOutcome"}}}
        default: {$ref: "#/components/responses/Problem"}
  /links:
    post:
      operationId: makeLink
      summary: A link that signs the approver in to the review pages, once, within 5 minutes
      responses:
        "200":
          description: The link.
          content: {application/json: {schema: {$ref: "#/components/schemas/Link"}}}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    signature:
      type: http
      scheme: Escrow-Ed25519
      description: |
        `Authorization: Escrow-Ed25519 KEY.TIME.NONCE.SIGNATURE`

        KEY is an approver's 32-byte Ed25519 public key, NONCE is 16 random bytes, and both are in lower-case hex,
        as is SIGNATURE. TIME is in seconds since 1970, within 2 minutes of the server's. A nonce works once.
        The signature is over these lines, each ended by a line feed:

            git-escrow/request/v1
            the method
            the Host header, in lower case
            the path and query, as sent
            the SHA-256 of the body, in hex
            TIME
            NONCE

        An approver with another kind of key makes up KEY, and adds the header `Escrow-Session: ID.UNTIL.SIGNATURE`.
        ID is their own key's id, and UNTIL is in seconds since 1970, at most 15 minutes ahead. Their own key signs
        these lines, and every pass:

            git-escrow/session/v1
            the Host header, in lower case
            KEY
            UNTIL
  parameters:
    ID: {name: id, in: path, required: true, description: An id or a unique start of one., schema: {type: string}}
  responses:
    Actions:
      description: The actions as they stand now.
      content: {application/json: {schema: {$ref: "#/components/schemas/ActionList"}}}
    Problem:
      description: Why the request was not carried out.
      content: {application/json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Approver:
      type: object
      required: [name, now, pass_ttl_ms]
      properties:
        name: {type: string}
        now: {type: string, format: date-time}
        pass_ttl_ms: {type: integer, description: How long the operator wants a pass to be good.}
        gates: {type: string, description: "The keys whose attestations the service trusts, as PEM."}
    Review:
      type: object
      required: [repo, ref, old, new, type, input]
      properties:
        repo: {type: string}
        ref: {type: string, description: "A tag's full name, or `history` for commits."}
        old: {type: string}
        new: {type: string}
        type: {type: string, description: The type of the new object.}
        input: {type: object, description: "The policy's input, as `git escrow policy schema` describes it."}
        files: {type: object, description: "The repository's policy files at `old`, by path, in base64."}
        pass: {$ref: "#/components/schemas/Pass"}
    ReviewOutcome:
      type: object
      required: [verdict, findings, policy]
      properties:
        verdict: {type: string}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        policy: {type: string}
        waiting: {type: string, description: Why the passes so far are not enough.}
        attested: {type: boolean, description: Whether this pass completed the review.}
        bundle: {type: object, description: "The attestation, for the client to publish. Without a pass, the last one of this review."}
    ActionList:
      type: object
      required: [actions]
      properties:
        task: {type: string, description: The task that the id named.}
        actions: {type: array, items: {$ref: "#/components/schemas/Action"}}
        more: {type: boolean, description: Whether a higher offset has more.}
    Action:
      type: object
      required: [id, kind, state, task, findings, verdict, actor, repo, target, from, content, digest, proposed_at, policy]
      properties:
        id: {type: string}
        kind: {enum: [push, files, request]}
        state: {enum: [held, denied, admitted, released, failed, unknown, stale, discarded]}
        task: {type: string}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        verdict: {type: string, description: "allow, hold or deny."}
        reason: {type: string, description: "Why it is in that state, where the findings do not say."}
        error: {type: string, description: Why the policy could not be evaluated.}
        actor: {$ref: "#/components/schemas/Actor"}
        repo: {type: string}
        target: {type: string, description: "A full ref name, a checkout's path, or a method and URL."}
        from: {type: string, description: The state that it starts from.}
        content: {type: string, description: The id or digest of its exact content.}
        with: {type: array, items: {type: string}, description: Whatever else decides the effect.}
        digest: {type: string}
        policy: {type: string, description: The digest of the policy that judged it.}
        changes: {type: array, items: {type: string}, description: The keys of its guarded changes.}
        group: {type: string, description: Actions of one group land together or not at all.}
        labels: {type: array, items: {type: string}}
        destination: {type: string, description: What `allow_destination` would allow.}
        approvers: {type: array, items: {type: string}}
        receipt: {type: string}
        deferred: {type: boolean, description: "It has landed, and its findings wait for the merge."}
        into: {type: string, description: The branch that a pull request would be merged into.}
        notes:
          type: array
          description: What people have written about it.
          items:
            type: object
            properties: {by: {type: string}, with: {enum: [approved, discarded, noted]}, text: {type: string}, time: {type: string, format: date-time}}
        task_info:
          type: object
          description: Its task. Only in the list of actions.
          properties:
            id: {type: string}
            checkout: {type: string}
            branch: {type: string}
            command: {type: string}
            prompt: {type: string}
            outcome: {type: string}
            started_at: {type: string, format: date-time}
        outlook:
          type: object
          description: Why it would not land if it were approved now. Only in the list of actions.
          properties: {kind: {enum: [stale, conflict]}, reason: {type: string}}
        left_to_pusher: {type: boolean, description: "It is approved, the forge refused escrow's own push, and it lands when its pusher pushes again."}
        proposed_at: {type: string, format: date-time}
        admitted_at: {type: string, format: date-time}
        dispatched_at: {type: string, format: date-time}
        ended_at: {type: string, format: date-time}
    Actor:
      type: object
      required: [name, agent]
      properties:
        name: {type: string}
        agent: {type: boolean}
    Finding:
      type: object
      required: [rule, verdict, message]
      properties:
        rule: {type: string}
        verdict: {enum: [allow, hold, deny]}
        message: {type: string}
        path: {type: string}
        line: {type: integer}
        job: {type: string}
        commit: {type: string}
        next: {type: string, description: What the proposer can do about it.}
        loosens: {type: string, description: "The rule that a change to the policy weakens, or `*` for any."}
        when: {enum: [push, merge], description: When its danger starts.}
    Line:
      type: object
      required: [text]
      properties:
        text: {type: string}
        style: {enum: ["1", "31", "32", "33", "36"], description: A terminal's SGR code.}
        end: {type: boolean}
        error: {type: string}
    Patch:
      type: object
      required: [patch]
      properties:
        patch: {type: string, contentEncoding: base64}
        left_out: {type: array, items: {type: string}, description: Paths whose part would show a secret.}
    Approval:
      type: object
      required: [passes]
      properties:
        passes: {type: array, minItems: 1, items: {$ref: "#/components/schemas/Pass"}}
        allow_destination: {type: boolean, description: As `approve --allow-destination`.}
        reason: {type: string, description: Goes on record with the approval.}
    Pass:
      type: object
      description: |
        The signature is over `git-escrow/pass/v2`, action, attempt, after, issuer, role, key, holder, repo, target,
        state, policy, not_before, not_after (both in decimal), nonce, content, the number of findings, each finding and
        each change, with each of them after its length in 8 big-endian bytes. Version 1 is accepted too, and a forge
        does not count it as the approver's own; docs/formats.md has both.
      required: [version, action, attempt, after, issuer, role, key, holder, repo, target, findings, state, policy, not_before, not_after, nonce, signature]
      properties:
        version: {enum: [1, 2]}
        action: {type: string, description: The action's digest.}
        attempt: {type: string, description: The action's id.}
        after: {type: string, description: "The action's receipt, or empty."}
        issuer: {type: string, description: The approver's name.}
        role: {const: person}
        key: {type: string, description: "The SHA-256 of the public key's PKIX encoding, in hex."}
        holder: {type: string, description: The actor's name.}
        repo: {type: string, description: "The action's `repo`. For a push to a folder, `local:` and the folder's last part."}
        target: {type: string}
        content: {type: string, description: The action's `content`.}
        changes: {type: array, items: {type: string}, description: The action's `changes`.}
        findings:
          type: array
          items: {type: string}
          description: |
            For each accepted finding, in hex, the first 16 bytes of the SHA-256 of its rule, path, job and message,
            each quoted as by Go's `%q` and joined by spaces.
        state: {type: string, description: The action's `from`.}
        policy: {type: string}
        not_before: {type: integer, description: In milliseconds since 1970.}
        not_after: {type: integer}
        nonce: {type: string, description: 16 random bytes in hex.}
        signature: {type: string, contentEncoding: base64}
    Dismissal:
      type: object
      required: [reason]
      properties:
        reason: {type: string, description: For the agent to read. It may be empty.}
        whole: {type: boolean, description: "For a discard: if the action is part of an atomic task, drop all of that task in one step."}
    Link:
      type: object
      required: [path]
      properties:
        path: {type: string, description: The path and the fragment.}
    Problem:
      type: object
      required: [code, message]
      properties:
        code:
          enum: [bad_request, unauthenticated, not_an_approver, out_of_scope, not_found, changed, ended, wrong_host, failed]
          description: With the statuses 400, 401, 403, 403, 404, 409, 409, 421 and 422.
        message: {type: string}
        action: {$ref: "#/components/schemas/Action", description: The action that has ended.}
