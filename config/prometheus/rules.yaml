# Alert rules for the Prometheus operator. Every replica of the manager reports the same counts, hence max.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: keelson
  namespace: keelson-system
spec:
  groups:
    - name: keelson
      rules:
        - alert: KeelsonQuorumLost
          expr: max(keelson_control_planes_outage{reason="QuorumLost"}) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: A cluster's etcd has lost its quorum.
            description: Run kubectl keelson status -A. Bring back the members that are down, and delete no Machine.
        - alert: KeelsonClusterUnreachable
          expr: max by (reason) (keelson_control_planes_outage{reason!="QuorumLost"}) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A control plane is {{ $labels.reason }}, so Keelson cannot repair it. It may have lost its quorum.
            description: Run kubectl keelson status -A, and read that control plane's Outage condition.
        - alert: KeelsonRolloutStalled
          expr: max(keelson_control_planes{phase="stalled"}) > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: A control-plane replacement is past its progressDeadline, and halts its policy.
            description: Run kubectl keelson status -A, and read that control plane's RolloutStalled condition.
        - alert: KeelsonHeldByAFault
          expr: max by (reason) (keelson_control_planes_held{reason=~"PolicyUnreadable|AwaitingPolicy|RevisionUnavailable|VersionBlocked"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A rollout is held for {{ $labels.reason }}, which does not end by itself.
            description: The control plane's RolloutHeld condition says what to do.
        - alert: KeelsonChangePendingTooLong
          expr: max(keelson_oldest_pending_change_seconds) > 14 * 24 * 3600
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A control-plane change has been held for over two weeks, so its Machines are repaired at an old revision.
            description: Run kubectl keelson status -A --by-policy, then approve the change or take it back.
        - alert: KeelsonCertificatesExpire
          expr: min(keelson_earliest_expiry_timestamp_seconds{kind="machine"}) - time() < 21 * 24 * 3600
          for: 1h
          labels: {severity: critical}
          annotations:
            summary: A control-plane Machine's certificates expire within three weeks, and its cluster then stops.
            description: That control plane's CertificatesExpiring condition names the Machine, and says what to do.
        - alert: KeelsonAuthorityExpires
          expr: min(keelson_earliest_expiry_timestamp_seconds{kind="authority"}) - time() < 180 * 24 * 3600
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A cluster's certificate authority expires within half a year.
            description: That control plane's CertificatesExpiring condition names the Secret, and says what to do.
        - alert: KeelsonSnapshotMissing
          expr: max by (reason) (keelson_control_planes_without_snapshot{reason!="ExternalEtcd"}) > 0
          for: 30m
          labels: {severity: critical}
          annotations:
            summary: A cluster's last good etcd snapshot is too old, or it has none ({{ $labels.reason }}).
            description: The control plane's EtcdSnapshotCurrent condition gives the last failure.
        - alert: KeelsonNotRestorable
          # KeelsonSnapshotMissing covers NoSnapshot.
          expr: max by (reason) (keelson_control_planes_not_restorable{reason!~"ExternalEtcd|NoSnapshot"}) > 0
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: A restore of a cluster's etcd would be refused ({{ $labels.reason }}).
            description: The control plane's EtcdRestorable condition gives the cause.
        - alert: KeelsonStepsFailing
          expr: sum by (action) (increase(keelson_step_duration_seconds_count{result="error"}[10m])) > 10
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The step {{ $labels.action }} keeps failing.
            description: A warning event names the control plane, and the manager's log has the cause.
        - alert: KeelsonAbsent
          expr: absent(keelson_control_planes)
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: No Keelson manager reports, so no control plane is being repaired.
            description: Check the manager's Pod, and that Prometheus scrapes its diagnostics address.
