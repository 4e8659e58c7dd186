# The way in to sessions' ports, for gateway.ports.domain. Strangers' pages are served here, so use a
# domain that serves nothing else. Your controller must pass on the Host header and WebSockets.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: ports, namespace: tollbox}
spec:
  tls:
    - hosts: ["*.tollbox-ports.example"] # CHANGE
      secretName: ports-tls
  rules:
    - host: "*.tollbox-ports.example" # CHANGE
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: gateway, port: {name: http}}
