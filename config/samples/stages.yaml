# One change goes through dev, staging and production in turn, and stops at the first control plane that it stalls.
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: dev
spec:
  clusterSelector:
    matchLabels:
      env: dev
  progressDeadline: 30m
---
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: staging
spec:
  clusterSelector:
    matchLabels:
      env: staging
  after: {policy: dev, bake: 1h}
  progressDeadline: 30m
---
# Only holders of the verb approve on this policy can expedite a change here, or take a cluster out of it.
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: production
spec:
  clusterSelector:
    matchLabels:
      env: production
  after: {policy: staging, bake: 24h}
  freezes:
    - {from: 2027-12-20T00:00:00Z, until: 2028-01-03T00:00:00Z, reason: year end}
  restricted: true
  maxConcurrent: 3
  progressDeadline: 30m
