name: prod
namespace: fleet
revisions:
- changes:
  - version v1.33.4 to v1.34.3
  - files[/etc/kubernetes/manifests/kube-vip.yaml]
  machines: 0
  name: 8d41c07b2e
  pending: true
  version: v1.34.3
- admitted: true
  machines: 3
  name: 3f9c2a71be
  outcome: completed
  outcomeAt: "2027-01-04T04:00:00Z"
  started: "2027-01-04T03:00:00Z"
  version: v1.33.4
- damage: Secret prod-revision-c05e9912aa does not match its checksum
  machines: 0
  name: c05e9912aa
