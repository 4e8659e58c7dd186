# Nothing passes but DNS and what is listed here or in the overlay. Within the two namespaces a
# connection is judged where it arrives.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default, namespace: tollbox}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{podSelector: {}}]
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: tollbox-sandboxes}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: executor, namespace: tollbox-sandboxes}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: tollbox}
          podSelector:
            matchLabels: {app.kubernetes.io/component: gateway}
      ports: [{port: grpc}]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # For http_get and the jobs' proxy. This stands behind the executor's own checks.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 80}, {port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway, namespace: tollbox}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: gateway}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {tollbox-client: "true"}
      ports: [{port: http}, {port: grpc}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-gateway, namespace: tollbox}
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [payment, iam, ledger]}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: gateway}
      ports: [{port: grpc}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-payment, namespace: tollbox}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: ledger}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: payment}
      ports: [{port: grpc}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: database, namespace: tollbox}
spec:
  podSelector:
    matchLabels: {cnpg.io/cluster: database}
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [payment, iam, ledger]}
      ports: [{port: 5432}]
    - from:
        - podSelector:
            matchLabels: {cnpg.io/cluster: database}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: cnpg-system}
      ports: [{port: 5432}, {port: 8000}]
  egress:
    # The Kubernetes API and the store of backups, whose addresses differ by cluster.
    - ports: [{port: 443}, {port: 6443}, {port: 8443}]
