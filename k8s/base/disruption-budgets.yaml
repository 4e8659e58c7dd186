# The operator makes the database's own.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: gateway, namespace: tollbox}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: payment, namespace: tollbox}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: payment}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: iam, namespace: tollbox}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: iam}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: executor, namespace: tollbox-sandboxes}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: executor}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ledger, namespace: tollbox}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: ledger}
