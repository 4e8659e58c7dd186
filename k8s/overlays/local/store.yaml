# Sessions' saves and snapshots. They may take half of it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: store, namespace: tollbox}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
