checked: 2
controller: keelson
findings:
- affects:
  - upgrade
  - clusterctl move
  check: BlockedMinor
  message: Kubernetes 1.35 is blocked.
  problem: true
- affects:
  - swap to upstream
  check: HeldRollout
  controlPlane: fleet/prod
  message: Revision 8d41c07b2e would replace 3 Machines (files[/etc/kubernetes/manifests/kube-vip.yaml]).
    RolloutPolicy production waits for the annotation keelson.cluster.x-k8s.io/approved-revision=8d41c07b2e
  problem: true
- affects:
  - upgrade
  check: NextMinor
  controlPlane: fleet/prod
  message: Keelson would refuse 1.35.
  problem: false
