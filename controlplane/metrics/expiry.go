package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/wake"
	"github.com/keelson/keelson/internal/workload/authority"
)

var earliestExpiry = prometheus.NewDesc("keelson_earliest_expiry_timestamp_seconds",
	"When the first certificate of any control plane expires: a Machine's, or a certificate authority.", []string{"kind"}, nil)

// collectExpiry reports no series for a kind of which it knows no certificate.
func (f fleet) collectExpiry(ctx context.Context, out chan<- prometheus.Metric) {
	var machines clusterv1.MachineList
	var clusters clusterv1.ClusterList
	if f.cache.List(ctx, &machines, client.HasLabels{clusterv1.MachineControlPlaneLabel}, client.UnsafeDisableDeepCopy) != nil ||
		f.cache.List(ctx, &clusters, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	earliest := map[string]time.Time{}
	note := func(kind string, expires time.Time) {
		if first, known := earliest[kind]; !expires.IsZero() && (!known || expires.Before(first)) {
			earliest[kind] = expires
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
	for kind, expires := range earliest {
		out <- prometheus.MustNewConstMetric(earliestExpiry, prometheus.GaugeValue, float64(expires.Unix()), kind)
	}
}
