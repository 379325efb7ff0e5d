# A control plane among other kinds.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  greeting: "grüß dich"
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: prod
  namespace: fleet
spec:
  replicas: 3
  version: v1.34.3
  kubeadmConfigSpec:
    files:
    - path: /etc/kubernetes/audit.yaml
      permissions: "0600"
      content: |
        ---
        kind: Policy
        # not a comment
        level: Metadata
