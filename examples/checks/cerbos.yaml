# Asks Cerbos, by OpenID AuthZEN. Its policies are in cerbos/.
checks:
  - name: cerbos
    type: authzen
    url: http://127.0.0.1:3592/access/v1/evaluation
    timeout: 5s
    subject_properties:
      cerbos.roles: [agent]
