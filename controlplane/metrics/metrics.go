// Package metrics holds Keelson's Prometheus metrics. No label names a cluster, so the number of series does not grow with the fleet.
package metrics

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/rest"
	clientmetrics "k8s.io/client-go/tools/metrics"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/internal/plan"
)

var (
	register = promauto.With(ctrlmetrics.Registry)

	stepSeconds = listed("keelson_step_duration_seconds", "How long one step took to carry out.", "action", "result").
			histogram(prometheus.ExponentialBuckets(0.01, 3, 8))
	rolloutSeconds = listed("keelson_rollout_duration_seconds", "How long a finished rollout took since it last started or resumed.").
			histogram(prometheus.ExponentialBuckets(30, 2, 10)).WithLabelValues()
	refusals = listed("keelson_admission_refusals_total", "Requests that a validating webhook refused, dry runs included.", "webhook").
			counter()
)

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

// MergeWorkloadHosts makes rest_client_requests_total count all workload clusters as the host "workload".
// Otherwise each would leave its series behind for good. It must be called before any request is made.
func MergeWorkloadHosts(management *rest.Config) error {
	url, _, err := rest.DefaultServerUrlFor(management)
	if err != nil {
		return err
	}
	clientmetrics.RequestResult = mergedHosts{management: url.Host, next: clientmetrics.RequestResult}
	return nil
}

type mergedHosts struct {
	management string
	next       clientmetrics.ResultMetric
}

func (m mergedHosts) Increment(ctx context.Context, code, method, host string) {
	if host != m.management {
		host = "workload"
	}
	m.next.Increment(ctx, code, method, host)
}

// lastGood has, for each cluster with a schedule, the time of its last good snapshot.
var lastGood sync.Map

var _ = listed("keelson_etcd_snapshot_age_seconds",
	"The age of the last good snapshot, for the cluster with a schedule whose last is oldest.").gauge(func() float64 {
	var oldest time.Duration
	for _, taken := range lastGood.Range {
		oldest = max(oldest, time.Since(taken.(time.Time)))
	}
	return oldest.Seconds()
})

// NoteSnapshots records when a cluster's last good snapshot was taken, or when the cluster was created if it has none.
func NoteSnapshots(cluster client.ObjectKey, taken time.Time) { lastGood.Store(cluster, taken) }

// ForgetSnapshots is for a cluster that has no schedule, or is gone.
func ForgetSnapshots(cluster client.ObjectKey) { lastGood.Delete(cluster) }
