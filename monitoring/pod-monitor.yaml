apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: tollbox, namespace: tollbox}
spec:
  namespaceSelector:
    matchNames: [tollbox, tollbox-sandboxes]
  selector:
    matchLabels: {app.kubernetes.io/name: tollbox}
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        - {targetLabel: job, replacement: tollbox}
        - {targetLabel: service, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
        - {targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
        # The rules take a namespace for one installation.
        - {targetLabel: namespace, replacement: tollbox}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: scraping, namespace: tollbox}
spec:
  podSelector: {}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: metrics}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: scraping, namespace: tollbox-sandboxes}
spec:
  podSelector: {}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: metrics}]
