# What Cluster API needs of a control-plane provider's CRDs: a label for each contract served, and conversion between them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: each-kubeadm-crd
  labels:
    cluster.x-k8s.io/v1beta1: v1beta1
    cluster.x-k8s.io/v1beta2: v1beta2
  annotations:
    cert-manager.io/inject-ca-from: keelson-system/keelson-webhook
spec:
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: keelson-system, name: keelson-webhook-service, path: /convert}
