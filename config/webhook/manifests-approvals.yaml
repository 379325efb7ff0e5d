# The webhooks about who approves. Written by hand, because controller-gen's markers cannot express matchConditions.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: approvals-validating-webhook-configuration
webhooks:
# Both fail closed, or stopping Keelson would be a way past a restricted policy.
- name: restricted.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-restricted
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  rules:
  - apiGroups: [controlplane.cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [kubeadmcontrolplanes]
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [machines]
  matchConditions:
  - name: keelson-annotations-change
    expression: >-
      [object.metadata.?annotations.orValue({}), oldObject.metadata.?annotations.orValue({})].exists(annotations, annotations.exists(key,
        key.startsWith('keelson.cluster.x-k8s.io/') && object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]))
  - name: user-may-not-approve-on-every-policy
    expression: "!authorizer.group('keelson.cluster.x-k8s.io').resource('rolloutpolicies').check('approve').allowed()"
- name: restricted.cluster.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-restricted
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [clusters]
  matchConditions:
  - name: labels-or-handed-down-annotations-change
    expression: >-
      object.metadata.?labels != oldObject.metadata.?labels ||
      object.?spec.?topology.?controlPlane.?metadata.?annotations != oldObject.?spec.?topology.?controlPlane.?metadata.?annotations
  - name: has-kubeadm-control-plane
    expression: >-
      [object, oldObject].exists(cluster, cluster.?spec.?controlPlaneRef.?kind.orValue('') == 'KubeadmControlPlane')
  - name: user-may-not-approve-on-every-policy
    expression: "!authorizer.group('keelson.cluster.x-k8s.io').resource('rolloutpolicies').check('approve').allowed()"
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: approvals-mutating-webhook-configuration
webhooks:
# Both fail closed, so that no approval goes unrecorded.
- name: approvals.kubeadmcontrolplane.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /record-approvals-kubeadmcontrolplane
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  rules:
  - apiGroups: [controlplane.cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [kubeadmcontrolplanes]
  matchConditions:
  - name: approvals-change
    expression: >-
      ['approved-revision', 'expedited-revision', 'approvals'].exists(name,
        object.metadata.?annotations[?('keelson.cluster.x-k8s.io/' + name)] != oldObject.metadata.?annotations[?('keelson.cluster.x-k8s.io/' + name)])
- name: approvals.cluster.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /record-approvals-cluster
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [clusters]
  matchConditions:
  - name: approvals-change
    expression: >-
      object.metadata.?annotations[?'keelson.cluster.x-k8s.io/approvals'] != oldObject.metadata.?annotations[?'keelson.cluster.x-k8s.io/approvals'] ||
      ['approved-revision', 'expedited-revision'].exists(name,
        object.?spec.?topology.?controlPlane.?metadata.?annotations[?('keelson.cluster.x-k8s.io/' + name)] !=
        oldObject.?spec.?topology.?controlPlane.?metadata.?annotations[?('keelson.cluster.x-k8s.io/' + name)])
