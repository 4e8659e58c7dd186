# Privileged, and so in a namespace of its own. docs/kubernetes.md says why.
apiVersion: apps/v1
kind: Deployment
metadata: {name: executor, namespace: tollbox-sandboxes}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: executor}
  template:
    metadata:
      labels: *labels
    spec:
      # So that the pod's first process, and not the executor, reaps orphans.
      shareProcessNamespace: true
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: service
          command: [tollbox-executor]
          ports:
            - {name: grpc, containerPort: 9003}
            - {name: health, containerPort: 9103}
            - {name: metrics, containerPort: 9203}
          startupProbe:
            grpc: {port: 9103, service: liveness}
          livenessProbe:
            grpc: {port: 9103, service: liveness}
          readinessProbe:
            grpc: {port: 9103}
          resources:
            # The executor admits only what fits in this: 13 jobs and sessions of 512 MiB.
            requests: {cpu: "2", memory: 10Gi}
            limits: {memory: 10Gi}
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: mtls
          secret: {secretName: executor-mtls, defaultMode: 0440}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata: {name: executor, namespace: tollbox-sandboxes}
spec:
  # Headless, so that gRPC sees each replica, and balances among them.
  clusterIP: None
  selector: {app.kubernetes.io/name: tollbox, app.kubernetes.io/component: executor}
  ports:
    - {name: grpc, port: 9003}
