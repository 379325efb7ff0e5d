package metrics

import (
	"context"

	"k8s.io/client-go/rest"
	clientmetrics "k8s.io/client-go/tools/metrics"
)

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
