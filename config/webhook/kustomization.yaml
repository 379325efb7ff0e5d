resources:
  - manifests.yaml
  - manifests-core.yaml
  - manifests-approvals.yaml
commonAnnotations:
  cert-manager.io/inject-ca-from: keelson-system/keelson-webhook
