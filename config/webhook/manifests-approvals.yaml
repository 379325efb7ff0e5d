# The webhooks about who approves. Written by hand, because controller-gen's markers cannot express matchConditions.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: approvals-validating-webhook-configuration
webhooks:
# Fails closed, or stopping Keelson would be a way past a restricted policy.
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
    resources: [clusters]
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [CREATE, UPDATE]
    resources: [machines]
  matchConditions:
  # Anyone may hold, override a check or take an approval back, so none of that waits for Keelson. The annotations are
  # those of a Cluster's topology, or else the object's own. A Machine also counts when it gets a control plane for an owner,
  # or becomes one that a control plane would adopt.
  - name: a-guarded-annotation-changes-or-a-machine-joins
    expression: >-
      [[oldObject, object].map(side, side == null ? dyn({}) : request.kind.kind == 'Cluster'
        ? side.?spec.?topology.?controlPlane.?metadata.?annotations.orValue({})
        : side.metadata.?annotations.orValue({}))].exists(sides, sides.exists(annotations, annotations.exists(key,
          key.startsWith('keelson.cluster.x-k8s.io/') && sides[0][?key] != sides[1][?key] &&
          !key.matches('/(hold|allow-.*|approval-reason|approvals)$') &&
          (key in sides[1] || !key.matches('/(approved|expedited)-revision$'))))) ||
      (request.kind.kind == 'Machine' && (
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'KubeadmControlPlane' &&
        (oldObject == null || !(owner in oldObject.metadata.?ownerReferences.orValue([])))) ||
      [oldObject, object].map(machine, machine != null && machine.metadata.?labels[?'cluster.x-k8s.io/control-plane'].hasValue() &&
        !machine.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.?controller.orValue(false) && owner.kind != 'KubeadmControlPlane')) == [false, true]))
  - name: user-may-not-approve-on-every-policy
    expression: "!authorizer.group('keelson.cluster.x-k8s.io').resource('rolloutpolicies').check('approve').allowed()"
# Fails closed too. It is a webhook of its own for the selector's sake, so that it is sent no other Secret.
- name: restricted.revision.keelson.cluster.x-k8s.io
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
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [secrets]
  objectSelector:
    matchExpressions:
    - key: keelson.cluster.x-k8s.io/revision
      operator: Exists
  matchConditions:
  - name: content-or-owner-is-new
    expression: >-
      oldObject == null || object.?data != oldObject.?data ||
      ['keelson.cluster.x-k8s.io/revision', 'cluster.x-k8s.io/control-plane-name'].exists(key,
        object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])
  - name: user-may-not-approve-on-every-policy
    expression: "!authorizer.group('keelson.cluster.x-k8s.io').resource('rolloutpolicies').check('approve').allowed()"
# Fails open, since the admission policy stay-in-restricted-policy applies the same rule while Keelson is down.
- name: restricted.cluster.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-restricted
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 3
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [clusters]
  matchConditions:
  - name: labels-or-control-plane-change
    expression: object.metadata.?labels != oldObject.metadata.?labels || object.?spec.?controlPlaneRef != oldObject.?spec.?controlPlaneRef
  - name: has-kubeadm-control-plane
    expression: oldObject.?spec.?controlPlaneRef.?kind.orValue('') == 'KubeadmControlPlane'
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
  - name: an-approval-is-given-or-the-log-changes
    expression: >-
      object.metadata.?annotations[?'keelson.cluster.x-k8s.io/approvals'] != oldObject.metadata.?annotations[?'keelson.cluster.x-k8s.io/approvals'] ||
      ['keelson.cluster.x-k8s.io/approved-revision', 'keelson.cluster.x-k8s.io/expedited-revision'].exists(key,
        object.metadata.?annotations[?key].hasValue() && object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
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
  - name: an-approval-is-given-or-the-log-changes
    expression: >-
      object.metadata.?annotations[?'keelson.cluster.x-k8s.io/approvals'] != oldObject.metadata.?annotations[?'keelson.cluster.x-k8s.io/approvals'] ||
      ['keelson.cluster.x-k8s.io/approved-revision', 'keelson.cluster.x-k8s.io/expedited-revision'].exists(key,
        object.?spec.?topology.?controlPlane.?metadata.?annotations[?key].hasValue() &&
        object.?spec.?topology.?controlPlane.?metadata.?annotations[?key] != oldObject.?spec.?topology.?controlPlane.?metadata.?annotations[?key])
