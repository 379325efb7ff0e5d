package snapshot

import (
	"context"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/store"
)

// clusterIDTimeout keeps a cluster that hangs from using up the time for its bucket.
const clusterIDTimeout = 10 * time.Second

func hasRun(cluster *clusterv1.Cluster) bool {
	return ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false)
}

// openCatalogue pins a cluster's identity as soon as that cluster says who it is. Until then the catalogue is the one
// that its keys fit. That may be an earlier cluster's, so it is listed and restored from, and otherwise left alone.
func openCatalogue(ctx context.Context, runner etcdjob.Runner, cluster *clusterv1.Cluster) (*store.Catalogue, error) {
	catalogue, err := store.Open(ctx, runner.Live, cluster)
	if err == nil {
		err = catalogue.PartFromOrigin(ctx, runner.Live)
	}
	if err != nil || !catalogue.AwaitsClaim() || !hasRun(cluster) {
		return catalogue, err
	}
	var running store.Running
	workload, err := runner.Clusters.GetUncachedClient(ctx, client.ObjectKeyFromObject(cluster))
	if err == nil {
		running, err = askWhoItIs(ctx, workload)
	}
	if err != nil {
		ctrl.LoggerFrom(ctx).V(2).Info("A cluster has no identity in its bucket until it answers", "err", err)
		return catalogue, nil
	}
	return catalogue.Claim(ctx, runner.Live, running)
}

func askWhoItIs(ctx context.Context, workload client.Reader) (running store.Running, err error) {
	ctx, cancel := context.WithTimeout(ctx, clusterIDTimeout)
	defer cancel()
	var namespaces corev1.NamespaceList
	if err := workload.List(ctx, &namespaces, client.Limit(1)); err != nil {
		return running, fmt.Errorf("listing the cluster's namespaces: %w", err)
	}
	// A list's version is etcd's revision. It only tells a copy from its original, so one that is no number does no harm.
	running.EtcdRevision, _ = strconv.ParseInt(namespaces.ResourceVersion, 10, 64)
	running.ClusterID, err = readClusterID(ctx, workload)
	return running, err
}

func readClusterID(ctx context.Context, workload client.Reader) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterIDTimeout)
	defer cancel()
	system := &corev1.Namespace{}
	if err := workload.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, system); err != nil {
		return "", fmt.Errorf("reading the cluster's kube-system namespace: %w", err)
	}
	return string(system.UID), nil
}
