resources:
  - bases/controlplane.cluster.x-k8s.io_kubeadmcontrolplanes.yaml
  - bases/controlplane.cluster.x-k8s.io_kubeadmcontrolplanetemplates.yaml
  - bases/keelson.cluster.x-k8s.io_etcdpolicies.yaml
  - bases/keelson.cluster.x-k8s.io_etcdrestores.yaml
  - bases/keelson.cluster.x-k8s.io_etcdsnapshots.yaml
  - bases/keelson.cluster.x-k8s.io_rolloutpolicies.yaml
patches:
  - target: {kind: CustomResourceDefinition, name: "kubeadmcontrolplane.*"}
    path: contract.yaml
