# Rules that the API server applies by itself, whether or not Keelson is up.
# Each refuses with the reason Forbidden. The default is a 422, and webhooks/findings.go says why that is dangerous.

# Cluster API removes its own annotations from a Cluster with a merge patch that has no resourceVersion. If the Cluster
# that it read had no other annotation, that patch says "annotations: null", and so also removes a hold that was written
# after the read. A refusal makes Cluster API read the Cluster again, as a conflict would have.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: stale-patch}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [cluster.x-k8s.io], apiVersions: [v1beta2], operations: [UPDATE], resources: [clusters]}
  matchConditions:
  # Under another name, Cluster API is known by the annotation that it removes. Unlike kubectl, Flux and Argo CD, it names no field manager.
  - name: is-from-cluster-api
    expression: >-
      request.userInfo.username.matches('^system:serviceaccount:[^:]+:capi-manager$') ||
      (dyn(request).?options.?fieldManager.orValue('') == '' &&
      ['topology.internal.cluster.x-k8s.io/upgrade-step', 'runtime.cluster.x-k8s.io/pending-hooks'].exists(key,
        oldObject.metadata.?annotations[?key].hasValue() && !object.metadata.?annotations[?key].hasValue()))
  variables:
  - name: removed
    expression: oldObject.metadata.?annotations.orValue({}).filter(key, !object.metadata.?annotations[?key].hasValue())
  validations:
  - expression: "!variables.removed.exists(key, key.startsWith('keelson.cluster.x-k8s.io/'))"
    reason: Forbidden
    messageExpression: >-
      'metadata.annotations: this write would remove ' + variables.removed.join(', ') +
      ", and seems to come from an older copy of the Cluster: read the Cluster again, and remove Keelson's annotations in a write of their own"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: stale-patch}
spec: {policyName: stale-patch, validationActions: [Deny]}
---
# An object's annotations may take 256 KiB. The last 16 are kept for what Keelson writes on a control plane and its Machines.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: room-for-the-record}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [controlplane.cluster.x-k8s.io], apiVersions: [v1beta2], operations: [CREATE, UPDATE], resources: [kubeadmcontrolplanes]}
  matchConditions:
  # A control plane that is moved or restored runs already, and the manager makes room on it. isCopy in webhooks has the same signs.
  - name: is-not-a-copy
    expression: >-
      oldObject != null ||
      !('kubeadm.controlplane.cluster.x-k8s.io' in object.metadata.?finalizers.orValue([]) ||
      object.metadata.?labels[?'velero.io/restore-name'].hasValue() ||
      ['origin', 'admitted-revision'].exists(name, object.metadata.?annotations[?('keelson.cluster.x-k8s.io/' + name)].hasValue()))
  variables:
  - name: limit
    expression: 240 * 1024
  - name: stored
    expression: "oldObject == null ? dyn({'metadata': {}}) : oldObject"
  # The room is for Keelson's record, and for short annotations of Cluster API's and Keelson's, such as a pause or a hold.
  # Those do not count, so that they can be set on a control plane that is over the limit.
  - name: ownSizes
    expression: >-
      [variables.stored, object].map(kcp, kcp.metadata.?annotations.orValue({})).map(annotations, annotations.map(key,
        !key.contains('cluster.x-k8s.io/') ||
        (size(annotations[key]) > 1024 &&
        (!key.startsWith('keelson.cluster.x-k8s.io/') || key.matches('/(hold|allow-.*|approval-reason|approved-revision|expedited-revision)$'))),
        size(key) + size(bytes(annotations[key]))).sum())
  - name: machineSizes
    expression: >-
      [variables.stored, object].map(kcp, kcp.?spec.?machineTemplate.?metadata.?annotations.orValue({})).map(annotations,
        annotations.map(key, size(key) + size(bytes(annotations[key]))).sum())
  # What is stored already may stay as large as it is, so that it blocks no other edit.
  validations:
  - expression: variables.ownSizes[1] <= variables.limit || variables.ownSizes[1] <= variables.ownSizes[0]
    reason: Forbidden
    messageExpression: >-
      'metadata.annotations: they take ' + string(variables.ownSizes[1]) + ' bytes, and more than ' + string(variables.limit) +
      " leave no room for Keelson's record, which repair needs: use kubectl apply --server-side, which keeps no copy of the spec" +
      ' in an annotation, or move large files into Secrets and refer to them with contentFrom'
  - expression: variables.machineSizes[1] <= variables.limit || variables.machineSizes[1] <= variables.machineSizes[0]
    reason: Forbidden
    messageExpression: >-
      'spec.machineTemplate.metadata.annotations: they take ' + string(variables.machineSizes[1]) + ' bytes, and more than ' +
      string(variables.limit) + " leave no room for a new Machine's own annotations: shorten them"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: room-for-the-record}
spec: {policyName: room-for-the-record, validationActions: [Deny]}
---
# Keeps a Cluster in its restricted RolloutPolicies while Keelson is down. It is asked once for each policy.
#
# The API server cannot find a parameter's kind for up to half a minute after it starts, or after the CRD is installed.
# To fail closed would then refuse every write to every Cluster, and with a 422. So this fails open, and the webhook
# restricted.cluster applies the same rule. A test holds the two together.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: stay-in-restricted-policy}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: keelson.cluster.x-k8s.io/v1alpha1, kind: RolloutPolicy}
  matchConstraints:
    resourceRules:
    - {apiGroups: [cluster.x-k8s.io], apiVersions: [v1beta2], operations: [UPDATE], resources: [clusters]}
  matchConditions:
  - name: policy-is-restricted
    expression: params.spec.?restricted == optional.of(true)
  - name: has-kubeadm-control-plane
    expression: oldObject.?spec.?controlPlaneRef.?kind.orValue('') == 'KubeadmControlPlane'
  variables:
  # Whether the policy selects the namespace, the stored Cluster, and the edited one.
  - name: selected
    expression: >-
      [{'selector': dyn(params.spec.?namespaceSelector.orValue({})), 'labels': dyn(dyn(namespaceObject).metadata.?labels.orValue({}))},
      {'selector': dyn(params.spec.clusterSelector), 'labels': dyn(oldObject.metadata.?labels.orValue({}))},
      {'selector': dyn(params.spec.clusterSelector), 'labels': dyn(object.metadata.?labels.orValue({}))}].map(pair,
        pair.selector.?matchLabels.orValue({}).all(key, key in pair.labels && pair.labels[key] == pair.selector.matchLabels[key]) &&
        pair.selector.?matchExpressions.orValue([]).all(term,
          term.operator in ['Exists', 'DoesNotExist']
            ? (term.key in pair.labels) == (term.operator == 'Exists')
            : (term.key in pair.labels && pair.labels[term.key] in term.?values.orValue([])) == (term.operator == 'In')))
  - name: mayLeave
    expression: >-
      !variables.selected[0] || !variables.selected[1] ||
      authorizer.group('keelson.cluster.x-k8s.io').resource('rolloutpolicies').name(params.metadata.name).check('approve').allowed()
  - name: refusal
    expression: >-
      'RolloutPolicy ' + params.metadata.name + ' is restricted, so leaving it takes the verb approve on that policy, which user "' +
      request.userInfo.username + '" lacks: ask one of its approvers'
  validations:
  - expression: variables.selected[2] || variables.mayLeave
    reason: Forbidden
    messageExpression: "'metadata.labels: ' + variables.refusal"
  - expression: object.?spec.?controlPlaneRef == oldObject.?spec.?controlPlaneRef || variables.mayLeave
    reason: Forbidden
    messageExpression: "'spec.controlPlaneRef: ' + variables.refusal"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: stay-in-restricted-policy}
spec:
  policyName: stay-in-restricted-policy
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
