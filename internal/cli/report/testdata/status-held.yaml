cluster: prod
controller: keelson
gates:
- command: kubectl keelson approve prod-control-plane -n fleet
  message: Revision 8d41c07b2e would replace 3 Machines (files[/etc/kubernetes/manifests/kube-vip.yaml]).
    RolloutPolicy production waits for the annotation keelson.cluster.x-k8s.io/approved-revision=8d41c07b2e
  reason: AwaitingApproval
- message: RolloutPolicy production has no window open; the next chance is at 2027-01-09T02:00:00Z
  reason: OutsideWindow
held:
  message: Revision 8d41c07b2e would replace 3 Machines (files[/etc/kubernetes/manifests/kube-vip.yaml]).
    RolloutPolicy production waits for the annotation keelson.cluster.x-k8s.io/approved-revision=8d41c07b2e
  reason: AwaitingApproval
machines:
- certificatesExpire: "2027-01-04T03:00:00Z"
  etcd: leader
  health: healthy
  name: prod-control-plane-x7k2p
  revision: 3f9c2a71be
  upToDate: false
  version: v1.34.3
- etcd: follower
  health: not-ready
  name: prod-control-plane-b9w4d
  revision: 3f9c2a71be
  upToDate: false
  version: v1.34.3
- etcd: down
  health: unhealthy
  name: prod-control-plane-m2q8z
  problems:
  - 'Its member is not alive: there is no etcd Pod'
  upToDate: false
  version: v1.34.3
name: prod-control-plane
namespace: fleet
pendingRevision: 8d41c07b2e
policies:
- production
ready: 3
replicas: 3
revision: 3f9c2a71be
running:
- v1.34.3
state: held
upToDate: 0
version: v1.34.3
