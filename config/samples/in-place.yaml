# Flags, their files, static Pods and certificates change on the Machines that are there. Anything else waits for an approval.
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: in-place
spec:
  clusterSelector: {matchLabels: {hosts: bare-metal}}
  inPlace: Require
