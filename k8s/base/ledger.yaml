# A StatefulSet, since each replica keeps the newest checkpoint on a volume of its own.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger, namespace: tollbox}
spec:
  serviceName: ledger
  podManagementPolicy: Parallel
  # A restore scales this to zero, and that is just when the checkpoints are needed.
  persistentVolumeClaimRetentionPolicy: {whenScaled: Retain, whenDeleted: Retain}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: ledger}
  template:
    metadata:
      labels: *labels
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      initContainers:
        - name: migrate
          command: [tollbox-ledger]
          env: &password
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: ledger-database, key: password}
      containers:
        - name: service
          command: [tollbox-ledger]
          env: *password
          ports:
            - {name: grpc, containerPort: 9004}
            - {name: health, containerPort: 9104}
            - {name: metrics, containerPort: 9204}
          startupProbe:
            grpc: {port: 9104, service: liveness}
          livenessProbe:
            grpc: {port: 9104, service: liveness}
          readinessProbe:
            grpc: {port: 9104}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: checkpoint, mountPath: /var/lib/tollbox}
      volumes:
        - name: mtls
          secret: {secretName: ledger-mtls, defaultMode: 0440}
        - name: keys
          secret: {secretName: ledger-keys, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata: {name: checkpoint}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata: {name: ledger, namespace: tollbox}
spec:
  # Headless, so that gRPC sees each replica, and balances among them.
  clusterIP: None
  selector: {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: ledger}
  ports:
    - {name: grpc, port: 9004}
