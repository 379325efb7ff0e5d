---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /advise-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy
  failurePolicy: Ignore
  name: advice.rolloutpolicy.keelson.cluster.x-k8s.io
  rules:
  - apiGroups:
    - keelson.cluster.x-k8s.io
    apiVersions:
    - v1alpha1
    operations:
    - UPDATE
    - DELETE
    resources:
    - rolloutpolicies
  sideEffects: None
  timeoutSeconds: 3
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-scale-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: validation-scale.kubeadmcontrolplane.keelson.cluster.x-k8s.io
  rules:
  - apiGroups:
    - controlplane.cluster.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - kubeadmcontrolplanes/scale
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-keelson-cluster-x-k8s-io-v1alpha1-etcdpolicy
  failurePolicy: Fail
  name: validation.etcdpolicy.keelson.cluster.x-k8s.io
  rules:
  - apiGroups:
    - keelson.cluster.x-k8s.io
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - etcdpolicies
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplanetemplate
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: validation.kubeadmcontrolplanetemplate.keelson.cluster.x-k8s.io
  rules:
  - apiGroups:
    - controlplane.cluster.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - kubeadmcontrolplanetemplates
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy
  failurePolicy: Ignore
  name: validation.rolloutpolicy.keelson.cluster.x-k8s.io
  rules:
  - apiGroups:
    - keelson.cluster.x-k8s.io
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - rolloutpolicies
  sideEffects: None
  timeoutSeconds: 3
