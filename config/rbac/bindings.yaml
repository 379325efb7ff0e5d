# clusterctl delete removes a ClusterRole or its binding only if the name starts with the provider's namespace, keelson-system.
apiVersion: v1
kind: ServiceAccount
metadata: {name: manager}
---
# Infrastructure providers outside infrastructure.cluster.x-k8s.io grant access to their kinds with the label below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: system-provider-kinds}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: system-provider-kinds}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: system-provider-kinds}
subjects: [{kind: ServiceAccount, name: manager}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: system-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: system-manager}
subjects: [{kind: ServiceAccount, name: manager}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: leader-election}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  # For --node-helper-image=self.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leader-election}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: leader-election}
subjects: [{kind: ServiceAccount, name: manager}]
