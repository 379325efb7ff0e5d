# Everything that clusterctl installs. The names in ../certmanager, ../crd and ../webhook assume this namespace and prefix.
namespace: keelson-system
namePrefix: keelson-
labels:
  - pairs: {cluster.x-k8s.io/provider: control-plane-keelson}
resources: [../manager, ../crd, ../rbac, ../webhook, ../certmanager]
# This puts the manager after its rights and its CRDs. clusterctl creates them one by one, and a Pod can start in between.
sortOptions: {order: legacy}
