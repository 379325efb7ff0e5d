# Written by TestHandoverFromTheRelease with -rewrite, from the manager of commit 94f7721.
controlPlane:
  keelson.cluster.x-k8s.io/admitted-revision: fe2cc6fbb6
  keelson.cluster.x-k8s.io/hold: upgrading Keelson
  keelson.cluster.x-k8s.io/next-machine: '{"name":"release-2cbtk","revision":"fe2cc6fbb6","infrastructureKind":"DevMachine.infrastructure.cluster.x-k8s.io"}'
  keelson.cluster.x-k8s.io/origin: '{"uid":"3ed4d27b-57f0-4b81-86a7-226c4c1f477e","initialized":true}'
  keelson.cluster.x-k8s.io/pending-revision: 9d5314a410
  keelson.cluster.x-k8s.io/replacement: '{"started":"2027-01-02T08:59:55Z","revision":"fe2cc6fbb6","due":3,"nodesReady":true}'
machines:
- keelson.cluster.x-k8s.io/created: "2027-01-02T08:59:12Z"
  keelson.cluster.x-k8s.io/revision: c8424d73f5
- keelson.cluster.x-k8s.io/created: "2027-01-02T08:59:20Z"
  keelson.cluster.x-k8s.io/revision: c8424d73f5
- keelson.cluster.x-k8s.io/created: "2027-01-02T08:59:46Z"
  keelson.cluster.x-k8s.io/revision: c8424d73f5
- keelson.cluster.x-k8s.io/created: "2027-01-02T08:59:55Z"
  keelson.cluster.x-k8s.io/revision: fe2cc6fbb6
secrets:
- data:
    format: "1"
    revision.json: '{"name":"c8424d73f5","version":"v1.34.3","kubeadmConfigSpec":{"files":[{"path":"/etc/kubernetes/manifests/kube-vip.yaml","content":"first"}]},"infrastructureRef":{"kind":"DevMachineTemplate","name":"release","apiGroup":"infrastructure.cluster.x-k8s.io"},"template":{"apiVersion":"infrastructure.cluster.x-k8s.io/v1beta2","kind":"DevMachineTemplate","metadata":{"name":"release"},"spec":{"template":{"spec":{"backend":{"inMemory":{"apiServer":{"provisioning":{"startupDuration":"100ms"}},"etcd":{"provisioning":{"startupDuration":"100ms"}},"node":{"provisioning":{"startupDuration":"100ms"}},"vm":{"provisioning":{"startupDuration":"100ms"}}}}}}}}}'
    sequence: "1"
    sha256: 2060527f59c688e6f478989b88fb2fb4e3b11e73b6375c82bc2ef3f02168a034
  labels:
    cluster.x-k8s.io/cluster-name: release
    cluster.x-k8s.io/control-plane-name: release
    keelson.cluster.x-k8s.io/revision: c8424d73f5
  name: release-revision-c8424d73f5
- data:
    format: "1"
    revision.json: '{"name":"fe2cc6fbb6","version":"v1.34.3","kubeadmConfigSpec":{"files":[{"path":"/etc/kubernetes/manifests/kube-vip.yaml","content":"second
      && <more>"}]},"infrastructureRef":{"kind":"DevMachineTemplate","name":"release","apiGroup":"infrastructure.cluster.x-k8s.io"},"template":{"apiVersion":"infrastructure.cluster.x-k8s.io/v1beta2","kind":"DevMachineTemplate","metadata":{"name":"release"},"spec":{"template":{"spec":{"backend":{"inMemory":{"apiServer":{"provisioning":{"startupDuration":"100ms"}},"etcd":{"provisioning":{"startupDuration":"100ms"}},"node":{"provisioning":{"startupDuration":"100ms"}},"vm":{"provisioning":{"startupDuration":"100ms"}}}}}}}}}'
    sequence: "2"
    sha256: 0ce047418889ab5ff3bd5c6cded69e36cf4c48af5b37ff1699c9cb6c1d05c957
  labels:
    cluster.x-k8s.io/cluster-name: release
    cluster.x-k8s.io/control-plane-name: release
    keelson.cluster.x-k8s.io/revision: fe2cc6fbb6
  name: release-revision-fe2cc6fbb6
