# Webhooks on core Cluster API's kinds. Written by hand, because controller-gen's markers cannot express
# matchConditions, which keep the API server from calling Keelson about anything else.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: core-validating-webhook-configuration
webhooks:
# Fails closed: an upgrade that has begun cannot be taken back.
- name: validation.cluster.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-cluster-x-k8s-io-v1beta2-cluster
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
  - name: topology-version-changes
    expression: >-
      object.?spec.?topology.?version.hasValue() &&
      object.?spec.?topology.?version.orValue('') != oldObject.?spec.?topology.?version.orValue('')
  - name: has-kubeadm-control-plane
    expression: >-
      object.?spec.?controlPlaneRef.?apiGroup.orValue('') == 'controlplane.cluster.x-k8s.io' &&
      object.?spec.?controlPlaneRef.?kind.orValue('') == 'KubeadmControlPlane'
# The advice webhooks only warn, and fail open.
- name: advice.cluster.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /advise-cluster-x-k8s-io-v1beta2-cluster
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
  - name: labels-network-or-keelson-annotations-change
    expression: >-
      object.metadata.?labels != oldObject.metadata.?labels ||
      object.?spec.?controlPlaneEndpoint != oldObject.?spec.?controlPlaneEndpoint ||
      object.?spec.?clusterNetwork != oldObject.?spec.?clusterNetwork ||
      ['hold', 'allow-version', 'allow-feature-gates', 'allow-flags'].exists(name,
        object.metadata.?annotations[?('keelson.cluster.x-k8s.io/' + name)] != oldObject.metadata.?annotations[?('keelson.cluster.x-k8s.io/' + name)]) ||
      object.?spec.?topology.?controlPlane.?metadata.?annotations != oldObject.?spec.?topology.?controlPlane.?metadata.?annotations
  - name: has-kubeadm-control-plane
    expression: >-
      object.?spec.?controlPlaneRef.?apiGroup.orValue('') == 'controlplane.cluster.x-k8s.io' &&
      object.?spec.?controlPlaneRef.?kind.orValue('') == 'KubeadmControlPlane'
- name: advice.clusterclass.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /advise-cluster-x-k8s-io-v1beta2-clusterclass
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 3
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [clusterclasses]
  matchConditions:
  - name: control-plane-annotations-change
    expression: object.?spec.?controlPlane.?metadata.?annotations != oldObject.?spec.?controlPlane.?metadata.?annotations
# The worker webhooks fail open: no worker should depend on Keelson being up.
- name: validation.machine.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-cluster-x-k8s-io-v1beta2-machine
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 3
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [CREATE, UPDATE]
    resources: [machines]
  objectSelector:
    matchExpressions:
    - key: cluster.x-k8s.io/control-plane
      operator: DoesNotExist
  matchConditions:
  - name: version-is-new
    expression: >-
      object.?spec.?version.hasValue() &&
      (oldObject == null || object.?spec.?version.orValue('') != oldObject.?spec.?version.orValue(''))
  - name: is-standalone
    expression: >-
      !has(object.metadata.ownerReferences) ||
      !object.metadata.ownerReferences.exists(owner, owner.kind in ['MachineSet', 'MachinePool'])
- name: validation.machinepool.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-cluster-x-k8s-io-v1beta2-machinepool
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 3
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [CREATE, UPDATE]
    resources: [machinepools]
  matchConditions:
  - name: version-is-new
    expression: >-
      object.?spec.?template.?spec.?version.hasValue() &&
      (oldObject == null ||
      object.?spec.?template.?spec.?version.orValue('') != oldObject.?spec.?template.?spec.?version.orValue(''))
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: core-mutating-webhook-configuration
webhooks:
# Keeps back the version that Flux gives a MachinePool until the API servers have it.
- name: deferral.machinepool.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-cluster-x-k8s-io-v1beta2-machinepool
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 3
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [CREATE, UPDATE]
    resources: [machinepools]
  matchConditions:
  - name: is-from-flux-or-ends-a-deferral
    expression: >-
      request.options.?fieldManager.orValue('') == 'kustomize-controller' ||
      (oldObject != null && object.metadata.?annotations[?'keelson.cluster.x-k8s.io/deferred-version'].hasValue() &&
      object.?spec.?template.?spec.?version != oldObject.?spec.?template.?spec.?version)
  - name: version-is-new-or-deferred
    expression: >-
      oldObject == null || object.?spec.?template.?spec.?version != oldObject.?spec.?template.?spec.?version ||
      object.metadata.?annotations[?'keelson.cluster.x-k8s.io/deferred-version'].hasValue()
# Keeps the preflight checks that Keelson has lent a MachineSet behind its owner's own.
- name: lentskip.machineset.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-cluster-x-k8s-io-v1beta2-machineset
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 3
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [machinesets]
  matchConditions:
  - name: has-a-lent-skip
    expression: object.metadata.?annotations[?'keelson.cluster.x-k8s.io/lent-skip'].hasValue()
# Lets a topology's version change while the last one is held. It fails open, since Cluster API then refuses the edit.
- name: heldversion.cluster.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-cluster-x-k8s-io-v1beta2-cluster
  failurePolicy: Ignore
  matchPolicy: Equivalent
  sideEffects: None
  timeoutSeconds: 5
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [clusters]
  matchConditions:
  - name: topology-version-changes
    expression: >-
      object.?spec.?topology.?version.hasValue() && oldObject.?spec.?topology.?version.hasValue() &&
      object.spec.topology.version != oldObject.spec.topology.version
  - name: has-kubeadm-control-plane
    expression: >-
      object.?spec.?controlPlaneRef.?apiGroup.orValue('') == 'controlplane.cluster.x-k8s.io' &&
      object.?spec.?controlPlaneRef.?kind.orValue('') == 'KubeadmControlPlane'
# Pauses a MachineDeployment whose change has to wait. It fails closed, and sees only those that a policy with workers selects.
- name: gates.machinedeployment.keelson.cluster.x-k8s.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-cluster-x-k8s-io-v1beta2-machinedeployment
  failurePolicy: Fail
  matchPolicy: Equivalent
  reinvocationPolicy: IfNeeded
  sideEffects: None
  timeoutSeconds: 5
  rules:
  - apiGroups: [cluster.x-k8s.io]
    apiVersions: [v1beta2]
    operations: [UPDATE]
    resources: [machinedeployments]
  objectSelector:
    matchExpressions:
    - key: keelson.cluster.x-k8s.io/gated
      operator: Exists
  matchConditions:
  - name: template-pause-release-or-revision-changes
    expression: >-
      object.?spec.?template.?spec != oldObject.?spec.?template.?spec || object.?spec.?paused != oldObject.?spec.?paused ||
      object.?spec.?rollout.?after != oldObject.?spec.?rollout.?after ||
      object.metadata.?annotations[?'machinedeployment.clusters.x-k8s.io/revision'].orValue('absent') == '' ||
      object.metadata.?labels[?'keelson.cluster.x-k8s.io/gated'] != oldObject.metadata.?labels[?'keelson.cluster.x-k8s.io/gated'] ||
      ['keelson.cluster.x-k8s.io/released-template', 'keelson.cluster.x-k8s.io/paused'].exists(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
