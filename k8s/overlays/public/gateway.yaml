# The keys of the bucket that holds sessions' saves. No other pod has them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: tollbox}
spec:
  template:
    spec:
      containers:
        - name: service
          volumeMounts:
            - {name: keys, mountPath: /etc/tollbox/keys, readOnly: true}
      volumes:
        - name: keys
          secret: {secretName: gateway-keys, defaultMode: 0440}
