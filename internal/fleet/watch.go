package fleet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/wake"
)

// Describe works out the Member of a control plane and its Cluster.
type Describe func(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, namespaceLabels map[string]string) Member

// Watched is an Index that a cache's watches keep.
type Watched struct {
	*Index
	describe      Describe
	registrations []toolscache.ResourceEventHandlerRegistration

	// events guards the rest, and keeps the watches from storing one Member out of order.
	events        sync.Mutex
	controlPlanes map[types.NamespacedName]*controlplanev1.KubeadmControlPlane
	// clusters has, for each control plane, the Clusters that name it. More than one is a mistake, which must not hide the first.
	clusters        map[types.NamespacedName][]*clusterv1.Cluster
	namespaceLabels map[string]map[string]string
	// unheard has the resourceVersion of each write of this manager's that the watch has yet to bring.
	unheard map[types.NamespacedName]string
	wake    func(types.NamespacedName)
}

// Watch returns an Index that follows a cache, once that has started.
func Watch(ctx context.Context, informers cache.Informers, describe Describe) (*Watched, error) {
	w := &Watched{
		Index: New(nil), describe: describe, wake: func(types.NamespacedName) {}, unheard: map[types.NamespacedName]string{},
		controlPlanes: map[types.NamespacedName]*controlplanev1.KubeadmControlPlane{},
		clusters:      map[types.NamespacedName][]*clusterv1.Cluster{}, namespaceLabels: map[string]map[string]string{},
	}
	if err := follow(ctx, w, informers, &corev1.Namespace{}, w.namespaceChanged); err != nil {
		return nil, err
	}
	if err := follow(ctx, w, informers, &controlplanev1.KubeadmControlPlane{}, w.controlPlaneChanged); err != nil {
		return nil, err
	}
	return w, follow(ctx, w, informers, &clusterv1.Cluster{}, func(cluster *clusterv1.Cluster, exists bool) []types.NamespacedName {
		return w.clusterChanged(ctx, cluster, exists)
	})
}

// follow passes each event of a kind to changed, and then stores the Members whose keys that returns.
func follow[Kind client.Object](ctx context.Context, w *Watched, informers cache.Informers, kind Kind,
	changed func(object Kind, exists bool) []types.NamespacedName) error {
	on := func(before, after any) {
		if tombstone, ok := before.(toolscache.DeletedFinalStateUnknown); ok {
			before = tombstone.Obj
		}
		w.events.Lock()
		defer w.events.Unlock()
		var keys []types.NamespacedName
		if object, ok := before.(Kind); ok {
			keys = changed(object, false)
		}
		if object, ok := after.(Kind); ok {
			keys = append(keys, changed(object, true)...)
		}
		for _, key := range slices.Compact(keys) {
			w.store(key)
		}
	}
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return fmt.Errorf("watching %T for the fleet: %w", kind, err)
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { on(nil, object) }, UpdateFunc: on, DeleteFunc: func(object any) { on(object, nil) },
	})
	w.registrations = append(w.registrations, registration)
	return err
}

func (w *Watched) namespaceChanged(namespace *corev1.Namespace, exists bool) (keys []types.NamespacedName) {
	if !exists {
		// Either an update is about to give the new labels, or the namespace has gone, and its control planes before it.
		delete(w.namespaceLabels, namespace.Name)
		return nil
	}
	w.namespaceLabels[namespace.Name] = namespace.Labels
	for key := range w.controlPlanes {
		if key.Namespace == namespace.Name {
			keys = append(keys, key)
		}
	}
	return keys
}

func (w *Watched) controlPlaneChanged(kcp *controlplanev1.KubeadmControlPlane, exists bool) []types.NamespacedName {
	key := client.ObjectKeyFromObject(kcp)
	w.controlPlanes[key] = kcp
	if !exists {
		delete(w.controlPlanes, key)
	}
	return []types.NamespacedName{key}
}

func (w *Watched) clusterChanged(ctx context.Context, cluster *clusterv1.Cluster, exists bool) (keys []types.NamespacedName) {
	for _, request := range wake.ControlPlaneOf(ctx, cluster) {
		key := request.NamespacedName
		naming := slices.DeleteFunc(w.clusters[key], func(other *clusterv1.Cluster) bool { return other.Name == cluster.Name })
		if exists {
			naming = append(naming, cluster)
		}
		w.clusters[key] = naming
		if len(naming) == 0 {
			delete(w.clusters, key)
		}
		keys = append(keys, key)
	}
	return keys
}

func (w *Watched) store(key types.NamespacedName) {
	w.forgetIfHeard(key)
	var member *Member
	if kcp, clusters := w.controlPlanes[key], w.clusters[key]; kcp != nil && len(clusters) > 0 {
		member = new(w.describe(kcp, ClusterOf(kcp, clusters), w.namespaceLabels[key.Namespace]))
	}
	for _, concerned := range w.Set(key, member, time.Now()) {
		w.wake(concerned)
	}
}

// ClusterOf picks, of the Clusters that name a control plane, its owner. One that has just been made or restored has no owner yet.
func ClusterOf(kcp *controlplanev1.KubeadmControlPlane, naming []*clusterv1.Cluster) *clusterv1.Cluster {
	for _, owner := range kcp.OwnerReferences {
		i := slices.IndexFunc(naming, func(c *clusterv1.Cluster) bool { return c.Name == owner.Name })
		if i >= 0 && owner.Kind == clusterv1.ClusterKind {
			return naming[i]
		}
	}
	return naming[0]
}

// Synced reports whether the Index has had all that the cache first listed.
func (w *Watched) Synced() bool {
	return !slices.ContainsFunc(w.registrations, func(r toolscache.ResourceEventHandlerRegistration) bool { return !r.HasSynced() })
}

// WakeWith names the function that is called for each control plane that a change concerns.
func (w *Watched) WakeWith(wake func(types.NamespacedName)) {
	w.events.Lock()
	defer w.events.Unlock()
	w.wake = wake
}
