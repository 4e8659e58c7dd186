# All WAL, and a base backup each night, through CloudNativePG's Barman Cloud plugin.
apiVersion: barmancloud.cnpg.io/v1
kind: ObjectStore
metadata: {name: backups, namespace: tollbox}
spec:
  retentionPolicy: 30d
  configuration:
    destinationPath: s3://your-bucket/tollbox # CHANGE
    s3Credentials:
      accessKeyId: {name: backup-store, key: ACCESS_KEY_ID}
      secretAccessKey: {name: backup-store, key: ACCESS_SECRET_KEY}
    wal: {compression: gzip}
    data: {compression: gzip}
---
apiVersion: postgresql.cnpg.io/v1
kind: ScheduledBackup
metadata: {name: nightly, namespace: tollbox}
spec:
  cluster: {name: database}
  # The first field is seconds.
  schedule: "0 0 3 * * *"
  immediate: true
  method: plugin
  pluginConfiguration: {name: barman-cloud.cloudnative-pg.io}
