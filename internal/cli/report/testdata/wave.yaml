stages:
- policy: dev
  states:
    current: 2
    rolling: 1
- after: dev
  bake: 24h
  conditions:
  - message: RolloutPolicy production is frozen until 2028-01-03T00:00:00Z
    reason: Frozen
  policy: production
  states:
    held: 2
  waits:
  - controlPlanes:
    - fleet/prod-1
    - fleet/prod-2
    message: RolloutPolicy production waits for the annotation keelson.cluster.x-k8s.io/approved-revision=8d41c07b2e
    reason: AwaitingApproval
- policy: ""
  states:
    current: 1
