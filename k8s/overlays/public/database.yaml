apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: database, namespace: tollbox}
spec:
  instances: 3
  storage: {size: 50Gi}
  resources:
    requests: {cpu: "1", memory: 4Gi}
    limits: {memory: 4Gi}
  affinity: {podAntiAffinityType: required}
  postgresql:
    parameters: {max_connections: "500", shared_buffers: 1GB}
    # A failover that lost one commit would roll the log back, and stop the ledger.
    synchronous: {method: any, number: 1, dataDurability: required, failoverQuorum: true}
  plugins:
    - name: barman-cloud.cloudnative-pg.io
      isWALArchiver: true
      parameters: {barmanObjectName: backups}
