resources:
  - manifests.yaml
  - manifests-controlplane.yaml
  - manifests-core.yaml
  - manifests-approvals.yaml
  - manifests-policies.yaml
commonAnnotations:
  cert-manager.io/inject-ca-from: keelson-system/keelson-webhook
