# Adds this folder to an overlay of k8s/, for the Prometheus Operator and Grafana's sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - pod-monitor.yaml
  - prometheus-rule.yaml

configMapGenerator:
  - name: dashboards
    namespace: tollbox
    files:
      - dashboards/calls.json
      - dashboards/capacity.json
      - dashboards/money.json
      - dashboards/sessions.json
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
