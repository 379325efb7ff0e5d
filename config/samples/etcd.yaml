# Saves production's etcd every hour and before each upgrade, and defragments it. docs/snapshots.md shows how to make the two Secrets.
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: EtcdPolicy
metadata:
  name: production
spec:
  clusterSelector:
    matchLabels: {env: production}
  snapshots:
    store:
      endpoint: https://s3.example.com
      bucket: etcd
      credentials: {namespace: keelson-system, name: store}
    encryptionKey: {namespace: keelson-system, name: key}
    every: 1h
    beforeUpgrade: true
    keep: {last: 24, daily: 7, weekly: 4}
  defragment: {freePercent: 45, minSize: 100Mi}
