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
func SetPodConditions(ctx context.Context, workload client.Client, kcp *controlplanev1.KubeadmControlPlane, machines []*clusterv1.Machine, configs map[string]*bootstrapv1.KubeadmConfig) {
	scope := &pkg.ControlPlane{KCP: kcp, Machines: collections.FromMachines(machines...), KubeadmConfigs: configs}
	(&pkg.Workload{Client: workload}).UpdateStaticPodConditions(ctx, scope)
}

// EnsureKubeadmRBAC creates the bindings that kubeadm upgrade would, and that a newer kubeadm join relies on.
func EnsureKubeadmRBAC(ctx context.Context, workload client.Client, version semver.Version) error {
	return (&pkg.Workload{Client: workload}).EnsureKubeadmPermissions(ctx, version)
}

// UpdateAddons moves kube-proxy and CoreDNS to what the control plane asks for, and reports whether it wrote anything.
func UpdateAddons(ctx context.Context, workload client.Client, kcp *controlplanev1.KubeadmControlPlane) (bool, error) {
	guarded := &addonClient{Client: workload}
	addons := &pkg.Workload{Client: guarded, CoreDNSMigrator: &pkg.CoreDNSMigrator{}}
	err := errors.Join(addons.UpdateKubeProxyImageInfo(ctx, kcp), addons.UpdateCoreDNS(ctx, kcp))
	return guarded.wrote, err
}

// addonClient keeps the CoreDNS update from losing what is not its own. Left alone, that would drop every field of
// kubeadm-config that Cluster API does not know, and every label and further key of the coredns ConfigMap.
type addonClient struct {
	client.Client
	wrote bool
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
	if obj.GetName() == kubeadmConfigName {
		return nil
	}
	if _, ok := obj.(*corev1.ConfigMap); ok {
		return c.Patch(ctx, obj, client.Merge)
	}
	c.wrote = true
	return c.Client.Update(ctx, obj, opts...)
}

func (c *addonClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	c.wrote = true
	return c.Client.Patch(ctx, obj, patch, opts...)
}
