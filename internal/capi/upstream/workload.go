package upstream

import (
	"context"
	"errors"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/setup"
	"sigs.k8s.io/cluster-api/util/collections"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ClusterCacheOptions caches a workload cluster's Nodes and static Pods, trimmed to what SetPodConditions reads.
func ClusterCacheOptions(userAgent string, qps float32, burst int) (clustercache.CacheOptions, clustercache.ClientOptions) {
	return setup.ClusterCacheCacheOptions(), setup.ClusterCacheClientOptions(userAgent, qps, burst)
}

// SetPodConditions sets the static Pod and Node label conditions on the Machines, and their summary on the control plane.
func SetPodConditions(ctx context.Context, workload client.Client, kcp *controlplanev1.KubeadmControlPlane,
	machines []*clusterv1.Machine, configs map[string]*bootstrapv1.KubeadmConfig) {
	scope := &pkg.ControlPlane{KCP: kcp, Machines: collections.FromMachines(machines...), KubeadmConfigs: configs}
	(&pkg.Workload{Client: workload}).UpdateStaticPodConditions(ctx, scope)
}

// LacksKubeadmsTaint reports whether a Node is without the control plane's taint, though its Machine asks for it. The config may be nil.
func LacksKubeadmsTaint(machine *clusterv1.Machine, config *bootstrapv1.KubeadmConfig, node *corev1.Node) bool {
	scope := &pkg.ControlPlane{}
	if config != nil {
		scope.KubeadmConfigs = map[string]*bootstrapv1.KubeadmConfig{machine.Name: config}
	}
	return scope.DefaultTaintIsMissing(machine, pkg.TransformNode(node))
}

// EnsureKubeadmRBAC creates the bindings that kubeadm upgrade would, and that a newer kubeadm join relies on.
func EnsureKubeadmRBAC(ctx context.Context, workload client.Client, version semver.Version) error {
	return (&pkg.Workload{Client: workload}).EnsureKubeadmPermissions(ctx, version)
}

// AddonError has the error of each add-on that could not be updated.
type AddonError struct{ KubeProxy, CoreDNS error }

func (e *AddonError) Error() string { return errors.Join(e.KubeProxy, e.CoreDNS).Error() }

// UpdateAddons moves kube-proxy and CoreDNS to what the control plane asks for, and reports whether it wrote anything.
// Its error is an *AddonError.
func UpdateAddons(ctx context.Context, workload client.Client, kcp *controlplanev1.KubeadmControlPlane) (bool, error) {
	guarded := &addonClient{Client: workload}
	addons := &pkg.Workload{Client: guarded, CoreDNSMigrator: &pkg.CoreDNSMigrator{}}
	failed := &AddonError{KubeProxy: addons.UpdateKubeProxyImageInfo(ctx, kcp), CoreDNS: addons.UpdateCoreDNS(ctx, kcp)}
	if failed.KubeProxy != nil || failed.CoreDNS != nil {
		return guarded.wrote, failed
	}
	return guarded.wrote, nil
}

// RehearseCoreDNS returns the error with which the update of CoreDNS would fail before its first write. It writes nothing.
func RehearseCoreDNS(ctx context.Context, workload client.Client, kcp *controlplanev1.KubeadmControlPlane) error {
	addons := &pkg.Workload{Client: &addonClient{Client: workload, rehearsal: true}, CoreDNSMigrator: &pkg.CoreDNSMigrator{}}
	return addons.UpdateCoreDNS(ctx, kcp)
}

// addonClient keeps the CoreDNS update from losing what is not its own. Left alone, that would drop every field of
// kubeadm-config that Cluster API does not know, and every label and further key of the coredns ConfigMap.
type addonClient struct {
	client.Client
	// rehearsal drops every write.
	rehearsal, wrote bool
}

const kubeadmConfigName = "kubeadm-config"

func (c *addonClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if configMap, ok := obj.(*corev1.ConfigMap); ok && key.Name == kubeadmConfigName {
		configMap.Name, configMap.Data = key.Name, map[string]string{"ClusterConfiguration": ""}
		return nil
	}
	return c.Client.Get(ctx, key, obj, opts...)
}

func (c *addonClient) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	if c.rehearsal || obj.GetName() == kubeadmConfigName {
		return nil
	}
	if _, ok := obj.(*corev1.ConfigMap); ok {
		return c.Patch(ctx, obj, client.Merge)
	}
	c.wrote = true
	return c.Client.Update(ctx, obj, opts...)
}

func (c *addonClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	if c.rehearsal {
		return nil
	}
	c.wrote = true
	return c.Client.Patch(ctx, obj, patch, opts...)
}
