apiVersion: apps/v1
kind: Deployment
metadata: {name: payment, namespace: tollbox}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: payment}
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
          command: [tollbox-payment]
          env: &password
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: payment-database, key: password}
      containers:
        - name: service
          command: [tollbox-payment]
          env: *password
          ports:
            - {name: grpc, containerPort: 9001}
            - {name: health, containerPort: 9101}
            - {name: metrics, containerPort: 9201}
          startupProbe:
            grpc: {port: 9101, service: liveness}
          livenessProbe:
            grpc: {port: 9101, service: liveness}
          readinessProbe:
            grpc: {port: 9101}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
      volumes:
        - name: mtls
          secret: {secretName: payment-mtls, defaultMode: 0440}
        - name: keys
          secret: {secretName: payment-keys, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata: {name: payment, namespace: tollbox}
spec:
  # Headless, so that gRPC sees each replica, and balances among them.
  clusterIP: None
  selector: {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: payment}
  ports:
    - {name: grpc, port: 9001}
