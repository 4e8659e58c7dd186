apiVersion: apps/v1
kind: Deployment
metadata: {name: iam, namespace: tollbox}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: iam}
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
          command: [tollbox-iam]
          env: &password
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: iam-database, key: password}
      containers:
        - name: service
          command: [tollbox-iam]
          env: *password
          ports:
            - {name: grpc, containerPort: 9002}
            - {name: health, containerPort: 9102}
            - {name: metrics, containerPort: 9202}
          startupProbe:
            grpc: {port: 9102, service: liveness}
          livenessProbe:
            grpc: {port: 9102, service: liveness}
          readinessProbe:
            grpc: {port: 9102}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
      volumes:
        - name: mtls
          secret: {secretName: iam-mtls, defaultMode: 0440}
        - name: keys
          secret: {secretName: iam-keys, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata: {name: iam, namespace: tollbox}
spec:
  # Headless, so that gRPC sees each replica, and balances among them.
  clusterIP: None
  selector: {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: iam}
  ports:
    - {name: grpc, port: 9002}
