# Written by TestHandoverFromTheRelease with -rewrite, from the manager of commit 1841a77.
controlPlane:
  keelson.cluster.x-k8s.io/admitted-revision: fe2cc6fbb6
  keelson.cluster.x-k8s.io/hold: upgrading Keelson
  keelson.cluster.x-k8s.io/pending-revision: 9d5314a410
  keelson.cluster.x-k8s.io/replacement: '{"started":"2026-12-26T21:31:11Z","revision":"fe2cc6fbb6","due":3,"nodesReady":true}'
machines:
- keelson.cluster.x-k8s.io/created: "2026-12-26T21:30:12Z"
  keelson.cluster.x-k8s.io/revision: c8424d73f5
- keelson.cluster.x-k8s.io/created: "2026-12-26T21:30:23Z"
  keelson.cluster.x-k8s.io/revision: c8424d73f5
- keelson.cluster.x-k8s.io/created: "2026-12-26T21:30:51Z"
  keelson.cluster.x-k8s.io/revision: c8424d73f5
- keelson.cluster.x-k8s.io/created: "2026-12-26T21:31:12Z"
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
      \u0026\u0026 \u003cmore\u003e"}]},"infrastructureRef":{"kind":"DevMachineTemplate","name":"release","apiGroup":"infrastructure.cluster.x-k8s.io"},"template":{"apiVersion":"infrastructure.cluster.x-k8s.io/v1beta2","kind":"DevMachineTemplate","metadata":{"name":"release"},"spec":{"template":{"spec":{"backend":{"inMemory":{"apiServer":{"provisioning":{"startupDuration":"100ms"}},"etcd":{"provisioning":{"startupDuration":"100ms"}},"node":{"provisioning":{"startupDuration":"100ms"}},"vm":{"provisioning":{"startupDuration":"100ms"}}}}}}}}}'
    sequence: "2"
    sha256: aca835e86b75ba88492698db3039889a08cb63d19cfc9773b1a03e6fd835eb96
  labels:
    cluster.x-k8s.io/cluster-name: release
    cluster.x-k8s.io/control-plane-name: release
    keelson.cluster.x-k8s.io/revision: fe2cc6fbb6
  name: release-revision-fe2cc6fbb6
