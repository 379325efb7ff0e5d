// Package metrics holds Keelson's Prometheus metrics. No label names a cluster, so the number of series does not grow with the fleet.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
)

var (
	register = promauto.With(ctrlmetrics.Registry)

	stepSeconds = register.NewHistogramVec(prometheus.HistogramOpts{
		Name: "keelson_step_duration_seconds", Help: "How long one step took to carry out.",
		Buckets: prometheus.ExponentialBuckets(0.01, 3, 8),
	}, []string{"action", "result"})
	rolloutSeconds = register.NewHistogram(prometheus.HistogramOpts{
		Name: "keelson_rollout_duration_seconds", Help: "How long a finished rollout took since it last started or resumed.",
		Buckets: prometheus.ExponentialBuckets(30, 2, 10),
	})
	refusals = register.NewCounterVec(prometheus.CounterOpts{
		Name: "keelson_admission_refusals_total", Help: "Requests that a validating webhook refused, dry runs included.",
	}, []string{"webhook"})

	byPhase   = prometheus.NewDesc("keelson_control_planes", "Control planes that are current, held, rolling, stalled or down.", []string{"phase"}, nil)
	byOutage  = prometheus.NewDesc("keelson_control_planes_outage", "Control planes whose Outage condition is true.", []string{"reason"}, nil)
	byHold    = prometheus.NewDesc("keelson_control_planes_held", "Control planes whose RolloutHeld condition is true.", []string{"reason"}, nil)
	pending   = prometheus.NewDesc("keelson_control_planes_pending", "Control planes with a revision that is not admitted yet.", nil, nil)
	uncovered = prometheus.NewDesc("keelson_control_planes_without_snapshot", "Control planes whose EtcdSnapshotCurrent condition is false.", []string{"reason"}, nil)
	oldest    = prometheus.NewDesc("keelson_oldest_pending_change_seconds", "The longest time for which a control plane with such a revision has been held.", nil, nil)
)

// phaseDown is a control plane that has nothing to roll, and must not count as current because it is in an outage.
const phaseDown plan.Phase = "down"

// StepTaken counts a step.
func StepTaken(step plan.Step, took time.Duration, err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	stepSeconds.WithLabelValues(plan.NameOf(step), result).Observe(took.Seconds())
}

// RolloutFinished counts a rollout.
func RolloutFinished(took time.Duration) {
	rolloutSeconds.Observe(took.Seconds())
}

// CountRefusals wraps a webhook server so that every admission webhook registered with it counts what it refuses.
func CountRefusals(server webhook.Server) webhook.Server {
	return countingServer{server}
}

type countingServer struct {
	webhook.Server
}

func (s countingServer) Register(path string, handler http.Handler) {
	if hook, ok := handler.(*admission.Webhook); ok {
		decide := hook.Handler
		hook.Handler = admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
			response := decide.Handle(ctx, req)
			if !response.Allowed {
				refusals.WithLabelValues(path).Inc()
			}
			return response
		})
	}
	s.Server.Register(path, handler)
}

// WatchFleet has every scrape count the control planes in a cache, so that a deleted one leaves nothing behind.
func WatchFleet(cache client.Reader) error {
	return ctrlmetrics.Registry.Register(fleet{cache})
}

type fleet struct {
	cache client.Reader
}

func (fleet) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- byPhase
	descriptions <- byOutage
	descriptions <- byHold
	descriptions <- pending
	descriptions <- oldest
	descriptions <- uncovered
	descriptions <- earliestExpiry
}

func (f fleet) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	var list controlplanev1.KubeadmControlPlaneList
	if f.cache.List(ctx, &list, client.UnsafeDisableDeepCopy) != nil {
		return // Until the cache has synced there is no count, rather than a wrong one.
	}
	phases := map[plan.Phase]float64{plan.PhaseCurrent: 0, plan.PhaseHeld: 0, plan.PhaseRolling: 0, plan.PhaseStalled: 0, phaseDown: 0}
	outages := map[string]float64{
		v1alpha1.QuorumLostReason: 0, v1alpha1.ClusterUnreachableReason: 0, v1alpha1.EtcdUnreachableReason: 0,
		v1alpha1.KubeconfigRefusedReason: 0,
	}
	holds, withoutSnapshot := map[string]float64{}, map[string]float64{}
	var waiting float64
	var longest time.Duration
	for i := range list.Items {
		kcp := &list.Items[i]
		phase := record.StatusOf(kcp).Phase
		if conditions.IsTrue(kcp, v1alpha1.OutageCondition) {
			if outages[conditions.GetReason(kcp, v1alpha1.OutageCondition)]++; phase == plan.PhaseCurrent {
				phase = phaseDown
			}
		}
		phases[phase]++
		if conditions.IsTrue(kcp, v1alpha1.RolloutHeldCondition) {
			holds[conditions.GetReason(kcp, v1alpha1.RolloutHeldCondition)]++
		}
		if conditions.IsFalse(kcp, v1alpha1.SnapshotCurrentCondition) {
			withoutSnapshot[conditions.GetReason(kcp, v1alpha1.SnapshotCurrentCondition)]++
		}
		if kcp.Annotations[v1alpha1.PendingRevisionAnnotation] != "" {
			if waiting++; conditions.IsTrue(kcp, v1alpha1.RolloutHeldCondition) {
				longest = max(longest, time.Since(conditions.GetLastTransitionTime(kcp, v1alpha1.RolloutHeldCondition).Time))
			}
		}
	}
	for phase, n := range phases {
		out <- prometheus.MustNewConstMetric(byPhase, prometheus.GaugeValue, n, string(phase))
	}
	for reason, n := range outages {
		out <- prometheus.MustNewConstMetric(byOutage, prometheus.GaugeValue, n, reason)
	}
	for reason, n := range holds {
		out <- prometheus.MustNewConstMetric(byHold, prometheus.GaugeValue, n, reason)
	}
	for reason, n := range withoutSnapshot {
		out <- prometheus.MustNewConstMetric(uncovered, prometheus.GaugeValue, n, reason)
	}
	out <- prometheus.MustNewConstMetric(pending, prometheus.GaugeValue, waiting)
	out <- prometheus.MustNewConstMetric(oldest, prometheus.GaugeValue, longest.Seconds())
	f.collectExpiry(ctx, out)
}
