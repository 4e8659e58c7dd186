# Have your controller wait 3 minutes for a reply, and neither buffer streams nor cap uploads.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: gateway, namespace: tollbox}
spec:
  tls:
    - hosts: [tollbox.example] # CHANGE
      secretName: public-tls
  rules:
    - host: tollbox.example # CHANGE
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: gateway, port: {name: http}}
