# For the chain's node, a facilitator or Stripe. Add a rule if your node is private.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: payment-rails, namespace: tollbox}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: payment}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
---
# For the bucket of sessions' saves. Add a rule if it has a private address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: store, namespace: tollbox}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: gateway}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
