# Webhooks on a control plane. Written by hand, because controller-gen's markers cannot express matchConditions.
# Repair writes only a control plane's metadata and status, and a hold is metadata too. The conditions keep such writes
# away from every webhook that fails closed.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: controlplane-mutating-webhook-configuration
webhooks:
- name: default.kubeadmcontrolplane.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  rules:
  - apiGroups: [controlplane.cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [CREATE, UPDATE]
    resources: [kubeadmcontrolplanes]
  matchConditions:
  - name: spec-is-new
    expression: oldObject == null || object.?spec != oldObject.?spec
# Fails closed, or a replace would lift a hold while Keelson is down. webhooks/overwrite.go has the rule.
- name: overwrite.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-overwrite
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
  matchConditions:
  - name: a-control-plane-loses-its-record
    expression: >-
      request.kind.kind != 'KubeadmControlPlane' ||
      [oldObject, object].map(kcp, ['origin', 'admitted-revision'].exists(name,
        kcp.metadata.?annotations[?('keelson.cluster.x-k8s.io/' + name)].hasValue())) == [true, false]
  # Keelson keeps no record on a Cluster. There the sign of an overwrite is that Cluster API's finalizer goes too.
  - name: a-cluster-loses-its-finalizer-and-a-hold
    expression: >-
      request.kind.kind != 'Cluster' ||
      ([oldObject, object].map(cluster, 'cluster.cluster.x-k8s.io' in cluster.metadata.?finalizers.orValue([])) == [true, false] &&
      [[oldObject.metadata.?annotations, object.metadata.?annotations],
      [oldObject.?spec.?topology.?controlPlane.?metadata.?annotations, object.?spec.?topology.?controlPlane.?metadata.?annotations]].exists(place,
        place.map(annotations, annotations[?'keelson.cluster.x-k8s.io/hold'].hasValue()) == [true, false]))
  - name: is-not-being-deleted
    expression: "!has(oldObject.metadata.deletionTimestamp)"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: controlplane-validating-webhook-configuration
webhooks:
- name: validation.kubeadmcontrolplane.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  rules:
  - apiGroups: [controlplane.cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [CREATE, UPDATE]
    resources: [kubeadmcontrolplanes]
  matchConditions:
  - name: spec-is-new
    expression: oldObject == null || object.?spec != oldObject.?spec
# The same handler only warns of an edit that leaves the spec alone, so for those it fails open.
- name: advice.kubeadmcontrolplane.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 3
  rules:
  - apiGroups: [controlplane.cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [kubeadmcontrolplanes]
  matchConditions:
  - name: an-owner-sets-an-annotation
    expression: >-
      ['hold', 'approved-revision', 'expedited-revision', 'allow-version', 'allow-feature-gates', 'allow-flags']
        .map(name, 'keelson.cluster.x-k8s.io/' + name).exists(key,
          object.metadata.?annotations[?key].hasValue() && object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
  - name: spec-stays
    expression: object.?spec == oldObject.?spec
# Fails closed: a deletion cannot be taken back, and none of these could finish without Keelson.
- name: deletion.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-deletion
  failurePolicy: Fail
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  rules:
  - apiGroups: [controlplane.cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [DELETE]
    resources: [kubeadmcontrolplanes]
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [DELETE]
    resources: [clusters]
  - apiGroups: [apiextensions.k8s.io]
    apiVersions: [v1]
    operations: [DELETE]
    resources: [customresourcedefinitions]
  matchConditions:
  - name: is-not-being-deleted-or-moved
    expression: >-
      !has(oldObject.metadata.deletionTimestamp) &&
      !oldObject.metadata.?annotations[?'clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
  - name: a-cluster-is-keelsons-and-its-deletion-is-not-allowed
    expression: >-
      request.kind.kind != 'Cluster' ||
      (oldObject.?spec.?controlPlaneRef.?kind.orValue('') == 'KubeadmControlPlane' &&
      oldObject.metadata.?annotations[?'keelson.cluster.x-k8s.io/allow-deletion'].orValue('') != oldObject.metadata.name)
  - name: a-crd-would-take-control-planes-along
    expression: >-
      request.kind.kind != 'CustomResourceDefinition' ||
      oldObject.metadata.name in ['kubeadmcontrolplanes.controlplane.cluster.x-k8s.io', 'clusters.cluster.x-k8s.io', 'machines.cluster.x-k8s.io']
# This fails open, since it sees every namespace, and Keelson's own among them.
- name: deletion.snapshot.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-last-snapshot
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [DELETE]
    resources: [namespaces]
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [DELETE]
    resources: [clusters]
  matchConditions:
  - name: takes-everything-at-once
    expression: >-
      request.kind.kind == 'Namespace' ? !has(oldObject.metadata.deletionTimestamp) :
      request.options.?propagationPolicy.orValue('') == 'Foreground'
# A prune that is refused a Cluster goes on to the rest of its file. This fails open, since it also sees other providers' clusters.
- name: deletion.infrastructure.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-deletion
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 3
  rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    apiVersions: ["*"]
    operations: [DELETE]
    resources: ["*"]
    scope: Namespaced
  matchConditions:
  - name: is-not-being-deleted-or-moved
    expression: >-
      !has(oldObject.metadata.deletionTimestamp) &&
      !oldObject.metadata.?annotations[?'clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
  - name: may-be-a-clusters-infrastructure
    expression: "!request.kind.kind.endsWith('Template') && oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Cluster')"
