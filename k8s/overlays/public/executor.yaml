# Strangers' code gets nodes of its own, so that an escape finds no key there.
apiVersion: apps/v1
kind: Deployment
metadata: {name: executor, namespace: tollbox-sandboxes}
spec:
  template:
    spec:
      # Longer than drain_delay, drain_sessions, the hand-over of sessions and drain_timeout together.
      terminationGracePeriodSeconds: 800
      nodeSelector: {tollbox-sandboxes: "true"}
      tolerations:
        - {key: tollbox-sandboxes, operator: Exists, effect: NoSchedule}
      containers:
        - name: service
          volumeMounts:
            - {name: disks, mountPath: /var/lib/tollbox}
      volumes:
        # For larger sessions. Their disks have no names, so an emptyDir's limit could miss them.
        - name: disks
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources:
                  requests: {storage: 32Gi}
