# One replica of everything, in-house, for a cluster on your own machine.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../base
  - store.yaml

images:
  - {name: tollbox, newTag: 0.1.0}

configMapGenerator:
  - {name: config, namespace: tollbox, behavior: merge, files: [overlay.yaml=config.yaml]}
  - {name: config, namespace: tollbox-sandboxes, behavior: merge, files: [overlay.yaml=config.yaml]}

patches:
  - path: gateway.yaml
  # So that all five, and a second executor during a rollout, fit a node with one core.
  - target: {kind: Deployment|StatefulSet}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 100m}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: executor, namespace: tollbox-sandboxes}
      spec:
        template:
          spec:
            containers:
              - name: service
                resources:
                  requests: {memory: 512Mi}
                  limits: {memory: 3Gi}
