apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: tollbox}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: *labels
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: service
          command: [tollbox-gateway]
          ports:
            - {name: http, containerPort: 8402}
            - {name: grpc, containerPort: 8403}
            - {name: health, containerPort: 9100}
            - {name: metrics, containerPort: 9200}
          startupProbe:
            grpc: {port: 9100, service: liveness}
          livenessProbe:
            grpc: {port: 9100, service: liveness}
          readinessProbe:
            grpc: {port: 9100}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
      volumes:
        - name: mtls
          secret: {secretName: gateway-mtls, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata: {name: gateway, namespace: tollbox}
spec:
  selector: {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8402}
    - {name: grpc, port: 8403}
