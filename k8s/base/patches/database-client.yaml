# For the three that have a schema and keys. Migrations run first, out of the probes' sight.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      initContainers:
        - name: migrate
          image: tollbox
          args:
            - --config=/etc/tollbox/config/base.yaml
            - --config=/etc/tollbox/config/overlay.yaml
            - --migrate
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/tollbox/config, readOnly: true}
            - {name: database-ca, mountPath: /etc/tollbox/database, readOnly: true}
      containers:
        - name: service
          volumeMounts:
            - {name: keys, mountPath: /etc/tollbox/keys, readOnly: true}
            - {name: database-ca, mountPath: /etc/tollbox/database, readOnly: true}
      volumes:
        # The operator makes this Secret. Its private key stays out.
        - name: database-ca
          secret:
            secretName: database-ca
            items: [{key: ca.crt, path: ca.crt}]
