# A Kustomization that is Ready only when its clusters run what Git says. Copy healthCheckExprs into your own.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: clusters-staging, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: fleet}
  path: ./clusters/staging
  interval: 10m
  retryInterval: 1m
  # Flux applies no new commit while it waits, and a held change waits for days.
  timeout: 2m
  prune: false
  wait: true
  healthCheckExprs:
  # No check asks for Ready Nodes, since the CNI often comes from a Kustomization that depends on this one.
  - apiVersion: controlplane.cluster.x-k8s.io/v1beta2
    kind: KubeadmControlPlane
    failed: >-
      status.?conditions.orValue([]).exists(c, c.type == 'RolloutStalled' && c.status == 'True')
    current: >-
      !has(metadata.deletionTimestamp) && status.?observedGeneration.orValue(0) == metadata.generation &&
      ['Available', 'MachinesUpToDate'].all(name, status.?conditions.orValue([]).exists(c, c.type == name && c.status == 'True')) &&
      !status.conditions.exists(c, c.type in ['RolloutHeld', 'RollingOut', 'ScalingUp', 'ScalingDown'] && c.status == 'True')
  # A Cluster does not show RolloutStalled, so a stalled one stays in progress.
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    current: >-
      !has(metadata.deletionTimestamp) &&
      (['ControlPlaneAvailable', 'ControlPlaneMachinesUpToDate'] + (has(spec.topology) ? ['TopologyReconciled'] : [])).all(name,
        status.?conditions.orValue([]).exists(c, c.type == name && c.status == 'True' && c.?observedGeneration.orValue(0) == metadata.generation)) &&
      !status.conditions.exists(c, (c.type == 'RollingOut' && c.status == 'True') || (c.type == 'WorkerMachinesUpToDate' && c.status == 'False'))
  # The annotation says that its change waits at the gates.
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: MachineDeployment
    inProgress: >-
      metadata.?annotations[?'keelson.cluster.x-k8s.io/paused'].hasValue()
    current: >-
      !has(metadata.deletionTimestamp) && status.?observedGeneration.orValue(0) == metadata.generation &&
      !status.?conditions.orValue([]).exists(c, c.type == 'RollingOut' && c.status == 'True')
  # The annotation says that the pool's version waits for the control plane.
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: MachinePool
    inProgress: >-
      metadata.?annotations[?'keelson.cluster.x-k8s.io/deferred-version'].hasValue()
    current: >-
      !status.?conditions.orValue([]).exists(c, c.type in ['Available', 'Ready'] && c.status == 'False')
