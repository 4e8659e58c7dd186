apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: tollbox}
spec:
  # Only one node can have the volume, so the old pod must not wait for the new one.
  strategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    spec:
      containers:
        - name: service
          volumeMounts:
            - {name: store, mountPath: /var/lib/tollbox}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: store}
