package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/workload/authority"
)

var (
	byPhase = describe("keelson_control_planes",
		"Control planes that are current, held, rolling, stalled or down. One in an outage is never current.", "phase")
	byOutage = describe("keelson_control_planes_outage", "Control planes whose Outage condition is true.", "reason")
	byGate   = describe("keelson_control_planes_held", "Control planes whose RolloutHeld condition is true.", "reason")
	pending  = describe("keelson_control_planes_pending", "Control planes with a revision that is not admitted yet.")

	withoutSnapshot = describe("keelson_control_planes_without_snapshot",
		"Control planes whose EtcdSnapshotCurrent condition is false.", "reason")
	notRestorable = describe("keelson_control_planes_not_restorable", "Control planes whose EtcdRestorable condition is false.", "reason")
	oldestPending = describe("keelson_oldest_pending_change_seconds",
		"The longest time for which a control plane with such a revision has been held. A move starts it again.")
	earliestExpiry = describe("keelson_earliest_expiry_timestamp_seconds",
		"When the first certificate of any control plane expires: a Machine's, or a certificate authority.", "kind")
)

// phaseDown is a control plane that has nothing to roll, and must not count as current because it is in an outage.
const phaseDown plan.Phase = "down"

// WatchFleet has every scrape count the control planes in a cache, so that a deleted one leaves nothing behind.
func WatchFleet(cache client.Reader) error {
	return ctrlmetrics.Registry.Register(fleet{cache})
}

type fleet struct{ cache client.Reader }

func (fleet) Describe(out chan<- *prometheus.Desc) {
	all := []*prometheus.Desc{byPhase, byOutage, byGate, pending, oldestPending, withoutSnapshot, notRestorable, earliestExpiry}
	for _, description := range all {
		out <- description
	}
}

// series is a gauge with the value of its one label, if it has a label.
type series struct {
	*prometheus.Desc
	label string
}

type gauges map[series]float64

func (f fleet) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	var list controlplanev1.KubeadmControlPlaneList
	if f.cache.List(ctx, &list, client.UnsafeDisableDeepCopy) != nil {
		return // Until the cache has synced there is no count, rather than a wrong one.
	}
	values := gauges{
		{byOutage, v1alpha1.QuorumLostReason}: 0, {byOutage, v1alpha1.ClusterUnreachableReason}: 0,
		{byOutage, v1alpha1.EtcdUnreachableReason}: 0, {byOutage, v1alpha1.KubeconfigRefusedReason}: 0,
		{Desc: pending}: 0, {Desc: oldestPending}: 0,
	}
	for _, phase := range []plan.Phase{plan.PhaseCurrent, plan.PhaseHeld, plan.PhaseRolling, plan.PhaseStalled, phaseDown} {
		values[series{byPhase, string(phase)}] = 0
	}
	for i := range list.Items {
		values.count(&list.Items[i])
	}
	f.addExpiries(ctx, values)
	for s, value := range values {
		if s.Desc == pending || s.Desc == oldestPending {
			out <- prometheus.MustNewConstMetric(s.Desc, prometheus.GaugeValue, value)
		} else {
			out <- prometheus.MustNewConstMetric(s.Desc, prometheus.GaugeValue, value, s.label)
		}
	}
}

func (g gauges) count(kcp *controlplanev1.KubeadmControlPlane) {
	status := record.StatusOf(kcp)
	phase := status.Phase
	if status.Outage.Reason != "" {
		g[series{byOutage, status.Outage.Reason}]++
		if phase == plan.PhaseCurrent {
			phase = phaseDown
		}
	}
	g[series{byPhase, string(phase)}]++
	if status.Gates != nil {
		g[series{byGate, status.HeldBy()}]++
	}
	if conditions.IsFalse(kcp, v1alpha1.SnapshotCurrentCondition) {
		g[series{withoutSnapshot, conditions.GetReason(kcp, v1alpha1.SnapshotCurrentCondition)}]++
	}
	if conditions.IsFalse(kcp, v1alpha1.RestorableCondition) {
		g[series{notRestorable, conditions.GetReason(kcp, v1alpha1.RestorableCondition)}]++
	}
	if record.Read(kcp).Pending == "" {
		return
	}
	g[series{Desc: pending}]++
	if status.Gates != nil {
		waited := time.Since(conditions.GetLastTransitionTime(kcp, v1alpha1.RolloutHeldCondition).Time)
		g[series{Desc: oldestPending}] = max(g[series{Desc: oldestPending}], waited.Seconds())
	}
}

// addExpiries adds no series for a kind of which it knows no certificate.
func (f fleet) addExpiries(ctx context.Context, values gauges) {
	var machines clusterv1.MachineList
	var clusters clusterv1.ClusterList
	if f.cache.List(ctx, &machines, client.HasLabels{clusterv1.MachineControlPlaneLabel}, client.UnsafeDisableDeepCopy) != nil ||
		f.cache.List(ctx, &clusters, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	note := func(kind string, expires time.Time) {
		s, seconds := series{earliestExpiry, kind}, float64(expires.Unix())
		if first, known := values[s]; !expires.IsZero() && (!known || seconds < first) {
			values[s] = seconds
		}
	}
	for i := range machines.Items {
		note("machine", machines.Items[i].Status.CertificatesExpiryDate.Time)
	}
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		if len(wake.ControlPlaneOf(ctx, cluster)) == 0 {
			continue
		}
		for _, purpose := range authority.Purposes {
			stored, key := &corev1.Secret{}, client.ObjectKey{Namespace: cluster.Namespace, Name: secret.Name(cluster.Name, purpose)}
			if f.cache.Get(ctx, key, stored, client.UnsafeDisableDeepCopy) == nil {
				_, expires := authority.Validity(stored.Data[secret.TLSCrtDataName])
				note("authority", expires)
			}
		}
	}
}
