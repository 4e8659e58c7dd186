apiVersion: v1
kind: Namespace
metadata:
  name: tollbox
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# For the executor alone, so that its privileges are no exception in the namespace that has the keys.
apiVersion: v1
kind: Namespace
metadata:
  name: tollbox-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: privileged
