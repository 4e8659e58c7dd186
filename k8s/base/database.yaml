# PostgreSQL, run by CloudNativePG. Its primary is the Service database-rw.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: database, namespace: tollbox}
spec:
  instances: 1
  storage: {size: 2Gi}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}
  bootstrap:
    initdb:
      database: tollbox
      # Each service owns its schema, and can see no other.
      postInitApplicationSQL:
        - CREATE ROLE tollbox_payment LOGIN
        - CREATE ROLE tollbox_iam LOGIN
        - CREATE ROLE tollbox_ledger LOGIN
        - CREATE SCHEMA payment AUTHORIZATION tollbox_payment
        - CREATE SCHEMA iam AUTHORIZATION tollbox_iam
        - CREATE SCHEMA ledger AUTHORIZATION tollbox_ledger
  managed:
    roles:
      - {name: tollbox_payment, login: true, passwordSecret: {name: payment-database}}
      - {name: tollbox_iam, login: true, passwordSecret: {name: iam-database}}
      - {name: tollbox_ledger, login: true, passwordSecret: {name: ledger-database}}
