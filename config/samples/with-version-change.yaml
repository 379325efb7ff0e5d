# Production: a new manifest or machine image waits for the next Kubernetes upgrade, and rides along with it.
# Upgrades start on Saturday nights, three control planes at a time, and stop at the first that stalls.
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: production
spec:
  clusterSelector:
    matchLabels:
      env: production
  start: WithVersionChange
  windows:
    - schedule: "0 2 * * SAT"
      duration: 4h
      timeZone: Europe/Berlin
  maxConcurrent: 3
  soak: 2m
  progressDeadline: 30m
