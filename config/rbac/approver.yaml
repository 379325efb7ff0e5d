# The right to let changes through every restricted RolloutPolicy. Policies are cluster-scoped, so this takes a ClusterRoleBinding.
# An approver also needs the right to edit the control plane, which keelson-system-operator gives.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system-approver
rules:
  - apiGroups: [keelson.cluster.x-k8s.io]
    resources: [rolloutpolicies]
    verbs: [approve, get, list, watch]
