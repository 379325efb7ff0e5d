# Every change rolls at once, but one control plane at a time, so that a bad one reaches a single cluster.
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: one-at-a-time
spec:
  clusterSelector: {}
  maxConcurrent: 1
  progressDeadline: 30m
