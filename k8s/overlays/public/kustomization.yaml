# Sells to strangers, with two or more replicas of everything. Fill in each line marked CHANGE.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../base
  - autoscaling.yaml
  - backups.yaml
  - ingress.yaml
  - network-policies.yaml
  # For sessions' ports, with gateway.ports in config.yaml.
  #- ports.yaml

# It needs the Prometheus Operator.
components:
  - ../../../monitoring

images:
  - {name: tollbox, newName: registry.example/tollbox, newTag: 0.1.0} # CHANGE

replicas:
  - {name: ledger, count: 2}

configMapGenerator:
  - {name: config, namespace: tollbox, behavior: merge, files: [overlay.yaml=config.yaml]}
  - {name: config, namespace: tollbox-sandboxes, behavior: merge, files: [overlay.yaml=config.yaml]}

patches:
  - path: database.yaml
  - path: executor.yaml
  - path: gateway.yaml
