# Nothing is replaced until someone runs: kubectl keelson approve NAME
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: regulated
spec:
  clusterSelector:
    matchLabels:
      compliance: regulated
  start: OnApproval
