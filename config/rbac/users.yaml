# Roles for the users of kubectl keelson: see docs/plugin.md. Nobody is bound to them, and none can read a Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: system-viewer}
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, clusterclasses, machines, machinesets, machinedeployments, machinepools]
    verbs: [get, list, watch]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: [kubeadmcontrolplanes, kubeadmcontrolplanetemplates]
    verbs: [get, list, watch]
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigs, kubeadmconfigtemplates]
    verbs: [get, list]
  - {apiGroups: [keelson.cluster.x-k8s.io], resources: [etcdsnapshots, etcdrestores], verbs: [get, list, watch]}
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
---
# Bind it together with the viewer. A hold can be on the Cluster, so resume patches that too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: system-operator}
rules:
  - {apiGroups: [controlplane.cluster.x-k8s.io], resources: [kubeadmcontrolplanes], verbs: [patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [patch]}
  - {apiGroups: [keelson.cluster.x-k8s.io], resources: [etcdsnapshots], verbs: [create]}
---
# A restore destroys a control plane, so it has a role of its own. Bind it together with the viewer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: system-restorer}
rules:
  - {apiGroups: [keelson.cluster.x-k8s.io], resources: [etcdrestores], verbs: [create, delete]}
---
# A RolloutPolicy is in no namespace, so this one takes a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: system-policy-viewer}
rules:
  - {apiGroups: [keelson.cluster.x-k8s.io], resources: [rolloutpolicies, etcdpolicies], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
