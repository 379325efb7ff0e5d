- op: add
  path: /spec/containers/0/command/-
  value: --event-ttl=2h
- op: remove
  path: /spec/containers/0/resources/requests
- op: replace
  path: /spec/containers/0/livenessProbe/failureThreshold
  value: 20
