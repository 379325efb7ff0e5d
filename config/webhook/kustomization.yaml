resources:
  - manifests.yaml
  - manifests-core.yaml
commonAnnotations:
  cert-manager.io/inject-ca-from: keelson-system/keelson-webhook
