# For all five services.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than drain_delay, an executor's 2 minutes for handing its sessions over, and the
      # default drain_timeout. A pod ends once its calls have.
      terminationGracePeriodSeconds: 740
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
      containers:
        - name: service
          image: tollbox
          args: [--config=/etc/tollbox/config/base.yaml, --config=/etc/tollbox/config/overlay.yaml]
          terminationMessagePolicy: FallbackToLogsOnError
          startupProbe: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
          livenessProbe: {periodSeconds: 10, timeoutSeconds: 5}
          readinessProbe: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 2}
          volumeMounts:
            - {name: config, mountPath: /etc/tollbox/config, readOnly: true}
            - {name: mtls, mountPath: /etc/tollbox/mtls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: config}
