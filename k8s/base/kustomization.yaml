# What both overlays share. Apply an overlay, as docs/kubernetes.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - namespaces.yaml
  - gateway.yaml
  - payment.yaml
  - iam.yaml
  - executor.yaml
  - ledger.yaml
  - database.yaml
  - disruption-budgets.yaml
  - network-policies.yaml

labels:
  - pairs: {app.kubernetes.io/part-of: tollbox}

configMapGenerator:
  - {name: config, namespace: tollbox, files: [base.yaml=config.yaml]}
  - {name: config, namespace: tollbox-sandboxes, files: [base.yaml=config.yaml]}

patches:
  - path: patches/service.yaml
    target: {kind: Deployment|StatefulSet}
  - path: patches/database-client.yaml
    target: {kind: Deployment|StatefulSet, name: payment|iam|ledger}
  - path: patches/restricted.yaml
    target: {kind: Deployment|StatefulSet, name: gateway|payment|iam|ledger}
