# Strangers' code gets nodes of its own, so that an escape finds no key there.
apiVersion: apps/v1
kind: Deployment
metadata: {name: executor, namespace: tollbox-sandboxes}
spec:
  template:
    spec:
      # Longer than drain_delay, drain_sessions and drain_timeout together.
      terminationGracePeriodSeconds: 1520
      nodeSelector: {tollbox-sandboxes: "true"}
      tolerations:
        - {key: tollbox-sandboxes, operator: Exists, effect: NoSchedule}
