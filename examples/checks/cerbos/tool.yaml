# A Cerbos policy: `hash_generate`, and `exec` for three programs with plain arguments.
apiVersion: api.cerbos.dev/v1
resourcePolicy:
  resource: tool
  version: default
  rules:
    - actions: ["tools/call"]
      effect: EFFECT_ALLOW
      roles: [agent]
      condition:
        match:
          any:
            of:
              - expr: R.id == "hash_generate"
              - expr: R.id == "exec" && R.attr.args.command.matches("^(echo|ls|date)( [\\w ./-]*)?$")
