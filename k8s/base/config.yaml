# Mounted in /etc/tollbox/config, where an overlay's config.yaml overrides it key by key.
gateway:
  listen: 0.0.0.0:8402
  health_listen: 0.0.0.0:9100
  metrics_listen: 0.0.0.0:9200
  mtls: {cert_file: ../mtls/tls.crt, key_file: ../mtls/tls.key, ca_file: ../mtls/ca.crt}
  drain_delay: 5s
  grpc_listen: 0.0.0.0:8403
  # No Service leads here: use `kubectl port-forward`.
  admin_listen: 127.0.0.1:8404
  payment_address: payment:9001
  iam_address: iam:9002
  executor_address: executor.tollbox-sandboxes:9003
  ledger_address: ledger:9004

payment:
  listen: 0.0.0.0:9001
  health_listen: 0.0.0.0:9101
  metrics_listen: 0.0.0.0:9201
  mtls: {cert_file: ../mtls/tls.crt, key_file: ../mtls/tls.key, ca_file: ../mtls/ca.crt}
  drain_delay: 5s
  database_url: postgresql://tollbox_payment@database-rw/tollbox?sslmode=verify-full&sslrootcert=/etc/tollbox/database/ca.crt
  migrate: off
  ledger_address: ledger:9004

iam:
  listen: 0.0.0.0:9002
  health_listen: 0.0.0.0:9102
  metrics_listen: 0.0.0.0:9202
  mtls: {cert_file: ../mtls/tls.crt, key_file: ../mtls/tls.key, ca_file: ../mtls/ca.crt}
  drain_delay: 5s
  database_url: postgresql://tollbox_iam@database-rw/tollbox?sslmode=verify-full&sslrootcert=/etc/tollbox/database/ca.crt
  migrate: off
  keys:
    admin: {key_file: ../keys/admin.key, billing: internal, admin: true}
    internal: {key_file: ../keys/internal.key, billing: internal}

executor:
  listen: 0.0.0.0:9003
  health_listen: 0.0.0.0:9103
  metrics_listen: 0.0.0.0:9203
  mtls: {cert_file: ../mtls/tls.crt, key_file: ../mtls/tls.key, ca_file: ../mtls/ca.crt}
  drain_delay: 5s
  # The defaults would count the node's cores and memory, and not the pod's.
  slots: 8
  sessions: 8

ledger:
  listen: 0.0.0.0:9004
  health_listen: 0.0.0.0:9104
  metrics_listen: 0.0.0.0:9204
  mtls: {cert_file: ../mtls/tls.crt, key_file: ../mtls/tls.key, ca_file: ../mtls/ca.crt}
  drain_delay: 5s
  database_url: postgresql://tollbox_ledger@database-rw/tollbox?sslmode=verify-full&sslrootcert=/etc/tollbox/database/ca.crt
  migrate: off
  log_key_file: ../keys/log.key
  checkpoint_file: /var/lib/tollbox/checkpoint
