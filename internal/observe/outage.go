package observe

import (
	"bytes"
	"context"
	"errors"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// kubeconfigRefusal says why no connection is made with a cluster's kubeconfig Secret. ClusterCache would only log that.
// It is empty if the Secret is sound, or is missing, which upkeep mends.
func (o *Observer) kubeconfigRefusal(ctx context.Context, state *State) string {
	_, err := workloadconfig.Read(ctx, o.Cached, client.ObjectKeyFromObject(state.Cluster))
	refusal, _ := errors.AsType[workloadconfig.Refusal](err)
	return string(refusal)
}

// apiLacksEtcd asks a cluster that has failed a read whether etcd is the cause, since an API server's readiness needs no
// etcd to be served. Each API server knows only its own member, so this asks on several new connections, which a load
// balancer sends to a healthy one if it has any. Only an outage that has been reported, with no known cause, is worth the wait.
func (o *Observer) apiLacksEtcd(ctx context.Context, state *State) bool {
	if last := state.Observation.LastOutage.Reason; last == "" || last == v1alpha1.QuorumLostReason {
		return false
	}
	config, err := o.Clusters.GetRESTConfig(ctx, client.ObjectKeyFromObject(state.Cluster))
	if err != nil {
		return false
	}
	config = rest.CopyConfig(config)
	// An API server gives etcd two seconds.
	config.NextProtos, config.Timeout = []string{"http/1.1"}, 5*time.Second
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return false
	}
	for range state.Observation.Machines {
		// The answer that matters comes with an error.
		checks, _ := server.RESTClient().Get().AbsPath("/readyz").SetHeader("Connection", "close").DoRaw(ctx)
		if !bytes.Contains(checks, []byte("[-]etcd failed")) {
			return false
		}
	}
	return len(state.Observation.Machines) > 0
}
